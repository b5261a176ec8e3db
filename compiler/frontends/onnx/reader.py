"""Reads an ONNX file and the tensors in it, trusting none of the sizes or paths that it states."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from rowcast.frontends.limits import MAX_FILE_BYTES, check_shape
from rowcast.support.errors import LimitError, ModelError, UnsupportedError
from rowcast.support.file_guard import protect


def read_model(path: Path) -> onnx.ModelProto:
    """Parses the file. External weights stay on disk until a node needs them."""
    model = onnx.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except DecodeError:
        raise ModelError("not a valid ONNX model: the file is damaged or cut short") from None
    if not model.graph.output:
        raise ModelError("not a valid ONNX model: it has no graph with outputs; is it cut short?")
    if not model.opset_import:
        raise ModelError("not a valid ONNX model: it names no operator set; is it cut short?")
    protect(*(path.parent / location for location in set(_locations_in(model))))
    return model


def _locations_in(model: onnx.ModelProto) -> Iterator[Path]:
    """Of all external data, whether a node will need it or not."""
    tensors = list(model.graph.initializer)
    nodes = [node for body in (model.graph, *model.functions) for node in body.node]
    while nodes:
        for attribute in nodes.pop().attribute:
            tensors += [attribute.t, *attribute.g.initializer]
            nodes += attribute.g.node
    return (_location_of(tensor) for tensor in tensors if tensor.external_data)


def _location_of(tensor: TensorProto) -> Path:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return Path(str(entries.get("location", "")).replace("\\", "/"))


def _trusted_folders(model_path: Path) -> list[Path]:
    """Where the links beside a model may lead.

    An archive can hold a link to any file, so only two folders count: the model's, and the one
    that the model itself is linked to. Hugging Face's cache links each file of a
    snapshot to its repository's `blobs`, and may link that on to `blobs` at the cache's top.
    """
    folders = [model_path.parent.resolve(), model_path.resolve().parent]
    for parent in folders[0].parents:
        if parent.name == "snapshots" and "--" in parent.parent.name:
            folders += [parent.parent / "blobs", parent.parent.parent / "blobs"]
    return folders


def element_dtype(code: int) -> np.dtype[Any]:
    """The NumPy type of an ONNX element type."""
    if code in (TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128):
        kind = "strings" if code == TensorProto.STRING else "complex element types"
        raise UnsupportedError(f"{kind} are not supported")
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise ModelError(f"{code} is not an ONNX element type") from None


class TensorReader:
    """Turns the tensors of one model into arrays."""

    def __init__(self, model_path: Path) -> None:
        self._folder = model_path.parent
        self._allowed_folders = _trusted_folders(model_path)
        self._external_bytes = 0

    def dense(self, tensor: TensorProto) -> NDArray[Any]:
        what = f"tensor {tensor.name!r}"
        dtype = element_dtype(tensor.data_type)
        _check_dims(list(tensor.dims), what)
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._external_data(tensor, math.prod(tensor.dims) * dtype.itemsize)
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        try:
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, OverflowError) as error:
            raise ModelError(f"{what} is damaged: its data does not fit its shape") from error

    def sparse(self, tensor: onnx.SparseTensorProto) -> NDArray[Any]:
        what = f"sparse tensor {tensor.values.name!r}"
        _check_dims(list(tensor.dims), what)
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        array = np.zeros(tuple(tensor.dims), values.dtype)
        try:
            if indices.ndim == 1:
                array.reshape(-1)[indices] = values
            else:
                array[tuple(indices.T)] = values
        except (IndexError, ValueError) as error:
            raise ModelError(f"{what} is damaged: its indices do not fit its shape") from error
        return array

    def _external_data(self, tensor: TensorProto, most_bytes: int) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        what = f"tensor {tensor.name!r} is stored in {location!r}"
        try:
            offset, length = int(entries.get("offset", 0)), int(entries.get("length", most_bytes))
            if offset < 0 or not 0 <= length <= most_bytes:
                raise ValueError("the offset or length does not fit its shape")
            self._external_bytes += length
            if self._external_bytes > MAX_FILE_BYTES:
                raise LimitError(f"the external weights pass the limit of {MAX_FILE_BYTES:,} bytes")
            with self._external_file(_location_of(tensor), what).open("rb") as file:
                file.seek(offset)
                data = file.read(length)
        except (OSError, ValueError, TypeError, OverflowError) as error:
            raise ModelError(f"{what}, which cannot be read: {error}") from None
        if "length" in entries and len(data) < length:
            raise ModelError(f"{what}, which is cut short or is a Git LFS pointer")
        return data

    def _external_file(self, relative: Path, what: str) -> Path:
        file = (self._folder / relative).resolve()
        is_inside = any(file.is_relative_to(folder) for folder in self._allowed_folders)
        climbs = ".." in Path(os.path.normpath(relative)).parts
        if relative.is_absolute() or climbs or not is_inside:
            raise ModelError(f"{what}, outside the model's folder; move the data beside the model")
        if not file.is_file():
            raise ModelError(f"{what}, which is missing; copy it into {self._folder}")
        protect(file)
        return file


def _check_dims(dims: list[int], what: str) -> None:
    if any(size < 0 for size in dims):
        raise ModelError(f"{what} is damaged: its shape {dims} has a negative size")
    check_shape(dims, what)
