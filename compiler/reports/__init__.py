"""Tables, pages and traces about compiled programs."""
