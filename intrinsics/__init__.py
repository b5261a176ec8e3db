"""The machine: its instructions, its description and its object format."""
