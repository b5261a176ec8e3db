"""What the compiler leaves in an object's signature for the reports. Running needs none of it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from rowcast.intrinsics.signature import Signature
from rowcast.support.errors import FormatError

ARENA = "sram.arena"
"""The symbol whose bytes the temporary buffers share."""

_Record = TypeVar("_Record", "Product", "Buffer", "LayerInfo")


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


class LayerInfo(NamedTuple):
    """What a layer mostly does, after the graph passes."""

    layer: str
    kind: str = ""
    shape: str = ""
    """Of its result."""
    precision: str = ""


class Part(NamedTuple):
    """The work of one model of a system, or of one version of a model."""

    layers: Sequence[str]
    products: Sequence[Product]
    weight_bytes: int
    port_bytes: int


@dataclass(frozen=True)
class Metadata:
    products: Sequence[Product]
    weight_bytes: int
    buffers: Sequence[Buffer] = ()
    compiled_layers: Sequence[str] = ()
    """In a build with the library, the layers for which it has no routine."""
    parts: Sequence[Part] = ()
    """Where a call runs one of several, these hold the products and the weights."""
    operators: Sequence[LayerInfo] = ()

    def operator_of(self, layer: str) -> LayerInfo:
        return self._by_layer.get(layer, LayerInfo(layer))

    @cached_property
    def _by_layer(self) -> dict[str, LayerInfo]:
        return {each.layer: each for each in self.operators}

    def to_dict(self) -> dict[str, Any]:
        return {
            "products": [list(product) for product in self.products],
            "weight_bytes": self.weight_bytes,
            "compiled_layers": list(self.compiled_layers),
            "buffers": [list(buffer) for buffer in self.buffers],
            "operators": [list(operator) for operator in self.operators],
            **({"parts": json.loads(json.dumps(self.parts))} if self.parts else {}),
        }


def read_metadata(signature: Signature) -> Metadata:
    content = signature.metadata
    try:
        metadata = Metadata(
            records(Product, content.get("products", ())),
            int(content.get("weight_bytes", 0)),
            records(Buffer, content.get("buffers", ())),
            [str(name) for name in content.get("compiled_layers", ())],
            [
                Part(list(map(str, layers)), records(Product, products), int(weights), int(ports))
                for layers, products, weights, ports in content.get("parts", ())
            ],
            records(LayerInfo, content.get("operators", ())),
        )
        products = [
            *metadata.products,
            *(each for part in metadata.parts for each in part.products),
        ]
        if any(product.element_bytes not in (1, 2, 4) for product in products):
            raise ValueError("a product has an impossible element size")
    except (TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"the object's description of its model is malformed: {error}") from None
    return metadata


def records(kind: type[_Record], rows: Iterable[Iterable[Any]]) -> list[_Record]:
    """A record for each row, whose values are converted to the types of the fields."""
    types = kind.__annotations__.values()
    return [
        kind(*(convert(value) for convert, value in zip(types, row, strict=True))) for row in rows
    ]
