"""Tensors in files: NumPy's .npy and .npz, and ONNX's .pb. The content tells which."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from rowcast.support.errors import FormatError, InputError, LimitError, RowcastError
from rowcast.support.files import read_bytes

MAX_TENSOR_FILE_BYTES = 1 << 32
"""Of a file, and of an archive's members once they are unpacked."""
TENSOR_SUFFIXES = (".npz", ".npy", ".pb")
NUMPY_MAGICS = (b"\x93NUMPY", b"PK")

_PICKLE_MAGICS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_PYTORCH_ADVICE = "save its tensors with numpy.savez"


def read_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """The tensors of a file by name. The one tensor of a .npy file is named ""."""
    try:
        data = read_bytes(path, MAX_TENSOR_FILE_BYTES)
    except FormatError as error:
        raise InputError(str(error)) from None
    if data.startswith(_PICKLE_MAGICS):
        raise InputError(f"{path} is a Python pickle, such as a PyTorch file; {_PYTORCH_ADVICE}")
    if not data.startswith(NUMPY_MAGICS):
        return _read_tensor_proto(path, data)
    try:
        return _read_numpy(path, data)
    except RowcastError:
        raise
    except Exception as error:  # Each decompressor, and the header's parser, has errors of its own.
        raise InputError(f"{path} is damaged or holds no plain arrays: {error}") from None


def read_tensor(path: Path) -> NDArray[Any]:
    """The only tensor of a file."""
    tensors = list(read_tensors(path).values())
    if len(tensors) != 1:
        raise InputError(f"{path} holds {len(tensors)} tensors where one is expected")
    return tensors[0]


def npz_bytes(tensors: Mapping[str, NDArray[Any]]) -> bytes:
    buffer = io.BytesIO()
    write_npz(buffer, tensors)
    return buffer.getvalue()


def write_npz(stream: BinaryIO, tensors: Mapping[str, NDArray[Any]]) -> None:
    """Unlike `np.savez`, it takes any name, `file` included."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, tensor in tensors.items():
            if "\0" in name:
                raise InputError(f"an .npz cannot hold the name {name!r}; rename that tensor")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, tensor, allow_pickle=False)


def _read_numpy(path: Path, data: bytes) -> dict[str, NDArray[Any]]:
    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": loaded}
    members = loaded.zip.infolist()
    if any(member.filename.endswith("data.pkl") for member in members):
        raise InputError(f"{path} is a PyTorch checkpoint; {_PYTORCH_ADVICE}")
    if sum(member.file_size for member in members) > MAX_TENSOR_FILE_BYTES:
        raise LimitError(f"{path} unpacks to over the limit of {MAX_TENSOR_FILE_BYTES:,} bytes")
    tensors = dict(loaded)
    if not all(isinstance(tensor, np.ndarray) for tensor in tensors.values()):
        raise InputError(f"{path} is a zip archive, but not an .npz file")
    return tensors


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
