"""What the compiler leaves in an object's signature for the reports. Running needs none of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from rowcast.intrinsics.errors import FormatError
from rowcast.intrinsics.signature import Signature

ARENA = "sram.arena"
"""The symbol whose bytes the temporary buffers share."""

_Record = TypeVar("_Record", "Product", "Buffer")


class Product(NamedTuple):
    """One product or convolution of a model."""

    layer: str
    macs: int
    element_bytes: int
    always_runs: bool


class Buffer(NamedTuple):
    """A piece of the `ARENA` that is in use from one layer to another."""

    offset: int
    size: int
    first_layer: int
    last_layer: int
    is_tile: bool


@dataclass(frozen=True)
class Metadata:
    products: list[Product]
    weight_bytes: int
    buffers: list[Buffer]
    compiled_layers: frozenset[str]
    """In a build with the library, the layers for which it has no routine."""


def read_metadata(signature: Signature) -> Metadata:
    content = signature.metadata
    try:
        metadata = Metadata(
            [_record(Product, entry) for entry in content.get("products", ())],
            int(content.get("weight_bytes", 0)),
            [_record(Buffer, entry) for entry in content.get("buffers", ())],
            frozenset(content.get("compiled_layers", ())),
        )
        if any(product.element_bytes not in (1, 2, 4) for product in metadata.products):
            raise ValueError("a product has an impossible element size")
    except (TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"the object's description of its model is malformed: {error}") from None
    return metadata


def _record(kind: type[_Record], entry: Any) -> _Record:
    types = kind.__annotations__.values()
    return kind(*(convert(value) for convert, value in zip(types, entry, strict=True)))
