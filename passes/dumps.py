"""IR as text that parses again, with its large constants kept in files beside it."""

import hashlib
import re
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import NoReturn

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import dense_array
from rowcast.dialects.build.builder import require_within_limits
from rowcast.dialects.parse import parse_module
from rowcast.dialects.types import BOOL, BY_SPELLING, Array, ShapeError, TensorType
from rowcast.dialects.verify import VerificationError, verify
from rowcast.support.errors import FormatError
from rowcast.support.files import read_bytes, read_text
from rowcast.support.isolated_parse import try_isolated

SHOWN_ELEMENTS = 64
WEIGHTS_FOLDER = "weights"

_NAME = re.compile(r"\bw[0-9a-f]{16}\b")
_ELIDED = "dense_resource<__elided__>"
_RESOURCE = re.compile(r"dense_resource<(\w+)>(?=(?: : tensor<((?:\d+x)*)(\w+)>)?)")


def module_text(module: ir.Module, locations: bool = True) -> str:
    """A module, with its layers' names and without the values of large constants."""
    return _text(module, locations, SHOWN_ELEMENTS)


def whole_text(module: ir.Module, locations: bool = True) -> str:
    """A module with every constant, for a file that has no `weights/` beside it."""
    return _text(module, locations, None)


def _text(module: ir.Module, locations: bool, shown_elements: int | None) -> str:
    text: str = module.operation.get_asm(
        large_elements_limit=shown_elements, enable_debug_info=locations, use_local_scope=True
    )
    return text.replace(" loc(unknown)", "").rstrip() + "\n"


class WeightNames:
    """Names large constants after their content."""

    def __init__(self) -> None:
        self._names: dict[ir.Attribute, str] = {}
        self._known: set[str] = set()

    def split(self, module: ir.Module) -> tuple[str, dict[str, bytes]]:
        """A module's text, and by relative path the files that no earlier module has needed."""
        first, *rest = module_text(module).split(_ELIDED)
        large = list(_large_constants(module)) if rest else []
        files: dict[str, bytes] = {}
        names = ["__elided__"] * len(rest)
        if len(large) == len(rest):
            names = [self._name(attribute, files) for attribute in large]
        pieces = (f"dense_resource<{key}>{tail}" for key, tail in zip(names, rest, strict=True))
        return first + "".join(pieces), files

    def _name(self, attribute: ir.Attribute, files: dict[str, bytes]) -> str:
        if attribute not in self._names:
            try:
                content = _raw_bytes(dense_array(attribute))
            except ShapeError:
                return "__elided__"
            self._names[attribute] = name = content_name(content)
            if name not in self._known:
                self._known.add(name)
                files[weight_file(name)] = content
        return self._names[attribute]


def content_name(content: bytes) -> str:
    return f"w{hashlib.sha256(content).hexdigest()[:16]}"


def weights_named_in(path: Path) -> list[str]:
    """The files of large constants that a dump needs, relative to its folder."""
    return [weight_file(name) for name in _NAME.findall(path.read_text(errors="ignore"))]


def weight_file(name: str) -> str:
    return f"{WEIGHTS_FOLDER}/{name}.bin"


def _raw_bytes(array: Array) -> bytes:
    return (np.packbits(array, bitorder="little") if array.dtype == BOOL else array).tobytes()


def _large_constants(module: ir.Module) -> Iterator[ir.Attribute]:
    """The attributes that the printer elides, in its order."""
    for op in read.walk(module):
        if len(op.operands) == 0 or op.name == "dsp.lookup":
            for index in range(len(op.attributes)):
                yield from _large_within(op.attributes[index].attr)


def _large_within(attribute: ir.Attribute) -> Iterator[ir.Attribute]:
    if isinstance(attribute, ir.DenseElementsAttr):
        if len(attribute) > SHOWN_ELEMENTS and not attribute.is_splat:
            yield attribute
    elif isinstance(attribute, ir.ArrayAttr):
        for item in attribute:
            yield from _large_within(item)
    elif isinstance(attribute, ir.DictAttr):
        for index in range(len(attribute)):
            yield from _large_within(attribute[index].attr)


def load_dump(path: str | PathLike[str]) -> ir.Module:
    """Read, parse and verify a file of IR, which must have all its constants."""

    def refuse(lack: str) -> NoReturn:
        raise FormatError(
            f"{path}: {lack}; keep that folder beside the dump, or write the IR with -o FILE"
        )

    return parse_dump(read_text(path), Path(path), refuse)


def parse_dump(
    text: str, path: Path, on_missing: Callable[[str], None], foreign: bool = True
) -> ir.Module:
    """Parse and verify IR from `path`.

    If constants' files are missing, `on_missing` is told, and they get made-up values. Text that is
    `foreign` may be damaged, so another process tries it first.
    """
    if foreign:
        try_isolated(parse_module, text, str(path))
    missing = []

    def restore(match: re.Match[str]) -> str:
        name, extents, element = match.groups()
        file = path.parent / weight_file(name)
        if file.is_file():
            content = read_bytes(file, 1 << 30)
        elif element in BY_SPELLING:
            missing.append(name)
            shape = tuple(int(extent) for extent in extents.split("x")[:-1])
            content = _raw_bytes(
                _stand_in(TensorType(shape, BY_SPELLING[element]), seed=len(missing))
            )
        else:
            raise FormatError(f"{path}: {weight_file(name)} is missing; keep it beside the dump")
        return f'dense<"0x{content.hex()}">'

    try:
        module = parse_module(_RESOURCE.sub(restore, text))
        verify(module)
    except (ir.MLIRError, VerificationError) as error:
        detail = str(error).removeprefix("Unable to parse module assembly:\nerror: ")
        detail = detail.replace('"-":', "line ")
        raise FormatError(f"{path}: {detail[:2000]}") from None
    if missing:
        on_missing(f"{len(missing)} large constant(s) are not in {WEIGHTS_FOLDER}/")
    return module


def _stand_in(tensor_type: TensorType, seed: int) -> Array:
    require_within_limits(tensor_type)
    values = np.random.default_rng(seed).random(tensor_type.shape, np.float32)
    is_float = tensor_type.dtype.kind == "f"
    return (values if is_float else values > 0.5).astype(tensor_type.dtype)
