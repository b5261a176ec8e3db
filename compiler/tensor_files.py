"""Tensors in files: NumPy's .npy and .npz, and ONNX's .pb. The content tells which."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.intrinsics.errors import InputError

_NPY_MAGIC = b"\x93NUMPY"
_ZIP_MAGIC = b"PK"
_DAMAGE = (
    EOFError,
    MemoryError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """The tensors of a file by name. The one tensor of a .npy file is named ""."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not data.startswith((_NPY_MAGIC, _ZIP_MAGIC)):
        return _read_tensor_proto(path, data)
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        tensors = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or holds no plain arrays: {error}") from None
    if not all(isinstance(tensor, np.ndarray) for tensor in tensors.values()):
        raise InputError(f"{path} is a zip archive, but not an .npz file")
    return tensors


def read_tensor(path: Path) -> NDArray[Any]:
    """The only tensor of a file."""
    tensors = list(read_tensors(path).values())
    if len(tensors) != 1:
        raise InputError(f"{path} holds {len(tensors)} tensors where one is expected")
    return tensors[0]


def npz_bytes(tensors: Mapping[str, NDArray[Any]]) -> bytes:
    """An .npz file. Unlike `np.savez`, it takes any name, `file` included."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, tensor in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, tensor, allow_pickle=False)
    return buffer.getvalue()


def _read_tensor_proto(path: Path, data: bytes) -> dict[str, NDArray[Any]]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_tensor_from_string(data)
        if proto.data_location != onnx.TensorProto.EXTERNAL:
            return {proto.name: onnx.numpy_helper.to_array(proto)}
    except (DecodeError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path} is not a tensor file: .npy, .npz, or an ONNX TensorProto")
