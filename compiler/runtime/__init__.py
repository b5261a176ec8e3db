"""Loads compiled programs and calls them. This imports no compiler."""
