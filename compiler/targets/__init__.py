"""One folder for each kind of target. `base.py` has the interface and the registry."""
