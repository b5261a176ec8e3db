"""The handwritten kernel library, in assembly."""
