"""Loop transformations on machine IR, up to software pipelining."""
