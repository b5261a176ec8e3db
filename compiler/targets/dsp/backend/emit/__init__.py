"""Register allocation and list scheduling, done together, and the layout of the bundles."""
