"""Groups of kernels that share tiles, so that what they pass to each other is never stored whole.

A group is one kernel, its root, with those that make the root's operands and theirs in turn. The
root is cut into tiles. For each, the others compute just what it needs, into windows that slide
over their buffers. Nothing is computed twice: a window keeps the halo that the next tile shares.
"""
