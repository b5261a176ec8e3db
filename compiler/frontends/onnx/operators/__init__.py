"""The meaning of each ONNX operator. Importing a module registers its operators."""

from rowcast.frontends.onnx.operators import (
    casts,
    elementwise,
    indexing,
    makers,
    normalisation,
    products,
    reductions,
    shapes,
    windows,
)

__all__ = []
