"""IR as text that parses again, with its large constants kept in files beside it."""

import hashlib
import re
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import dense_array
from rowcast.dialects.build.builder import require_within_limits
from rowcast.dialects.parse import parse_module
from rowcast.dialects.types import BOOL, SPELLINGS, Array, ShapeError, TensorType
from rowcast.dialects.verify import VerificationError, verify
from rowcast.intrinsics.errors import FormatError, RowcastError
from rowcast.intrinsics.files import read_bytes, read_text, write_file
from rowcast.intrinsics.rehearsal import rehearse

SHOWN_ELEMENTS = 64
WEIGHTS_FOLDER = "weights"

_ELIDED = "dense_resource<__elided__>"
_RESOURCE = re.compile(r"dense_resource<(\w+)>(?=(?: : tensor<((?:\d+x)*)(\w+)>)?)")
_STAGE_FILE = re.compile(r"\d\d+-[\w-]+\.(mlir|ll|mir|s|cl|txt)")
_WEIGHT_FILE = re.compile(r"w[0-9a-f]{16}\.bin")


def module_text(module: ir.Module, locations: bool = True) -> str:
    """A module, with its layers' names and without the values of large constants."""
    text: str = module.operation.get_asm(
        large_elements_limit=SHOWN_ELEMENTS, enable_debug_info=locations, use_local_scope=True
    )
    return text.replace(" loc(unknown)", "").rstrip() + "\n"


def stage_files(folder: Path) -> list[Path]:
    """The dumps in a folder, in order. A new `DumpFolder` there deletes them."""
    return _named_like(_STAGE_FILE, folder)


def _named_like(pattern: re.Pattern[str], folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*") if pattern.fullmatch(file.name))


class DumpFolder:
    """Numbered files, one a stage. Each large constant is written once, under `weights/`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._count = 0
        self._names: dict[ir.Attribute, str] = {}
        try:
            path.mkdir(parents=True, exist_ok=True)
            for stale in stage_files(path) + _named_like(_WEIGHT_FILE, path / WEIGHTS_FOLDER):
                stale.unlink(missing_ok=True)
        except OSError as error:
            raise RowcastError(f"cannot dump IR into {path}: {error.strerror}") from None

    def write_text(self, name: str, suffix: str, text: str) -> None:
        write_file(self.path / f"{self._count:02d}-{name}{suffix}", text)
        self._count += 1

    def write_module(self, name: str, module: ir.Module) -> None:
        first, *rest = module_text(module).split(_ELIDED)
        large = list(_large_constants(module)) if rest else []
        names = map(self._store, large) if len(large) == len(rest) else ["__elided__"] * len(rest)
        pieces = (f"dense_resource<{key}>{tail}" for key, tail in zip(names, rest, strict=True))
        self.write_text(name, ".mlir", first + "".join(pieces))

    def _store(self, attribute: ir.Attribute) -> str:
        if attribute not in self._names:
            try:
                content = _raw_bytes(dense_array(attribute))
            except ShapeError:
                return "__elided__"
            self._names[attribute] = name = f"w{hashlib.sha256(content).hexdigest()[:16]}"
            (self.path / WEIGHTS_FOLDER).mkdir(exist_ok=True)
            write_file(self.path / WEIGHTS_FOLDER / f"{name}.bin", content)
        return self._names[attribute]


def _raw_bytes(array: Array) -> bytes:
    return (np.packbits(array, bitorder="little") if array.dtype == BOOL else array).tobytes()


def _large_constants(module: ir.Module) -> Iterator[ir.Attribute]:
    """The attributes that the printer elides, in its order."""
    for op in read.walk(module):
        if len(op.operands) == 0:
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


def load_dump(path: str | PathLike[str], note: Callable[[str], None]) -> ir.Module:
    """Read, parse and verify a file of IR."""
    return parse_dump(read_text(path), Path(path), note)


def parse_dump(
    text: str, path: Path, note: Callable[[str], None], foreign: bool = True
) -> ir.Module:
    """Parse and verify IR from `path`. A constant whose file is missing gets made-up values.

    Text that is `foreign` may be damaged, so another process tries it first.
    """
    if foreign:
        rehearse(parse_module, text, str(path))
    missing = []

    def restore(match: re.Match[str]) -> str:
        name, extents, element = match.groups()
        file = path.parent / WEIGHTS_FOLDER / f"{name}.bin"
        dtypes = [dtype for dtype, spelling in SPELLINGS.items() if spelling == element]
        if file.is_file():
            content = read_bytes(file, 1 << 30)
        elif dtypes:
            missing.append(name)
            shape = tuple(int(extent) for extent in extents.split("x")[:-1])
            content = _raw_bytes(_stand_in(TensorType(shape, dtypes[0]), seed=len(missing)))
        else:
            return match.group()
        return f'dense<"0x{content.hex()}">'

    try:
        module = parse_module(_RESOURCE.sub(restore, text))
        verify(module)
    except (ir.MLIRError, VerificationError) as error:
        detail = str(error).removeprefix("Unable to parse module assembly:\nerror: ")
        detail = detail.replace('"-":', "line ")
        raise FormatError(f"{path}: {detail[:2000]}") from None
    if missing:
        note(f"{len(missing)} large constant(s) are not in {WEIGHTS_FOLDER}/; using random values")
    return module


def _stand_in(tensor_type: TensorType, seed: int) -> Array:
    require_within_limits(tensor_type)
    values = np.random.default_rng(seed).random(tensor_type.shape, np.float32)
    is_float = tensor_type.dtype.kind == "f"
    return (values if is_float else values > 0.5).astype(tensor_type.dtype)
