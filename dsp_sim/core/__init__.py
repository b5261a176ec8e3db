"""The core of the simulator, in the subset of Python that `native.subset` compiles."""
