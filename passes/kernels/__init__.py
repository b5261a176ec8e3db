"""From a tensor graph to loop nests over buffers: the `dspk` level."""
