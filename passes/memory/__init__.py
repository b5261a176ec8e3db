"""Where buffers live, and how they move: placement, tiling, DMA and addresses."""
