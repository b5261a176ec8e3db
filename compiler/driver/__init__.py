"""Takes a model through its front end, the graph passes and a target."""
