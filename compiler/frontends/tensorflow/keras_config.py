"""Reads a Keras file's description of its model, and refuses stored code before Keras sees it."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from rowcast.frontends.formats import Format
from rowcast.frontends.frameworks import blaming, require
from rowcast.frontends.limits import MAX_FILE_BYTES
from rowcast.frontends.refusals import Refusals
from rowcast.support.errors import LimitError, ModelError

_ARCHIVED = ("config.json", "metadata.json", "model.weights.h5")
_WAY_OUT = "export the model as a SavedModel (model.export), which holds its graph"
_STORED_CODE = f"it holds Python code, which never runs here; {_WAY_OUT}"
_LOADS_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
_OWN_MODULES = {"keras", "tf_keras", "builtins"}
_OLD_NAMES = {"BatchNormalizationV1", "BatchNormalizationV2"}
_TRAINING_ONLY = {"compile_config", "optimizer", "loss", "metrics"}
_TENSOR_NAMESPACES = {
    *("", "__operators__", "bitwise", "image", "linalg", "math", "nn", "signal", "random"),
    *("debugging", "ragged", "sets", "sparse", "strings"),
    *("dtypes", "quantization", "keras.backend", "keras.activations"),
}
_NOT_TENSOR_FUNCTIONS = ("py_func", "numpy_function", "file", "print", "load")


@dataclass(frozen=True)
class KerasConfig:
    model: Any
    """The parsed JSON."""
    package: str
    """The Keras that reads it: `keras` is version 3, `tf_keras` all before."""
    suffix: str


def read_config(path: Path, kind: Format) -> KerasConfig:
    with blaming(f"the {kind.value} file is damaged or cut short"):
        text, version = _read_archive(path) if kind is Format.KERAS else _read_hdf5(path)
        is_legacy = str(version).split(".")[0] in ("1", "2", "")
        suffix = ".keras" if kind is Format.KERAS else ".h5"
        return KerasConfig(json.loads(text), "tf_keras" if is_legacy else "keras", suffix)


def unzipped_files(folder: Path) -> list[Path]:
    """The files of a `.keras` archive in a folder, which may hold others too."""
    found = [*(folder / name for name in _ARCHIVED), *sorted(folder.glob("assets/**/*"))]
    return [file for file in found if not file.is_dir()]


def _read_archive(path: Path) -> tuple[bytes, str]:
    if path.is_dir():
        sizes = [file.stat().st_size for file in unzipped_files(path)]
        return _read_description(path, sizes)
    with zipfile.ZipFile(path) as archive:
        sizes = [entry.file_size for entry in archive.infolist()]
        return _read_description(zipfile.Path(archive), sizes)


def _read_description(root: Path | zipfile.Path, sizes: list[int]) -> tuple[bytes, str]:
    if sum(sizes) > MAX_FILE_BYTES:
        raise LimitError(f"the archive unpacks to more than {MAX_FILE_BYTES:,} bytes")
    version = json.loads((root / "metadata.json").read_bytes()).get("keras_version", "3")
    return (root / "config.json").read_bytes(), version


def _read_hdf5(path: Path) -> tuple[bytes | str, str]:
    with require("h5py").File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ModelError(
                "this HDF5 file holds weights only, and no model; build the model in Python, "
                "call load_weights, and save it whole with model.save"
            )
        version = file.attrs.get("keras_version", "")
        return file.attrs["model_config"], version.decode() if type(version) is bytes else version


def refuse_stored_code(config: KerasConfig, keras: ModuleType) -> None:
    refusals = Refusals()
    for layer, entry, is_layer in _objects(config.model, "the model", True):
        if reason := _obstacle(entry, is_layer, keras):
            refusals.add(layer, reason)
    refusals.raise_if_any()


def _objects(item: Any, layer: str, is_layer: bool) -> Iterator[tuple[str, dict[str, Any], bool]]:
    """Each serialised object, with the name of the layer that holds it."""
    if isinstance(item, list):
        for element in item:
            yield from _objects(element, layer, is_layer)
    elif isinstance(item, dict):
        if "class_name" in item:
            settings = item.get("config")
            if is_layer and isinstance(settings, dict):
                layer = str(settings.get("name", layer))
            yield layer, item, is_layer
        for key, element in item.items():
            if key not in _TRAINING_ONLY or "class_name" not in item:
                yield from _objects(element, layer, key in ("layers", "layer", "cell", "cells"))


def _obstacle(entry: dict[str, Any], is_layer: bool, keras: ModuleType) -> str | None:
    name, module = str(entry["class_name"]), entry.get("module")
    if name in _LOADS_CODE:
        return _STORED_CODE
    if name in ("TFOpLambda", "SlicingOpLambda"):
        function = str(entry["config"].get("function"))
        namespace, _, last = function.removeprefix("compat.v1.").rpartition(".")
        if namespace not in _TENSOR_NAMESPACES or any(w in last for w in _NOT_TENSOR_FUNCTIONS):
            return f"it calls tf.{function}, which is not a tensor operation"
        return None
    is_foreign = module is not None and str(module).split(".")[0] not in _OWN_MODULES
    if is_foreign or (is_layer and module is None and not _is_built_in(name, keras)):
        return f"{name} is a custom object, whose code is not in the file; {_WAY_OUT}"
    return None


def _is_built_in(name: str, keras: ModuleType) -> bool:
    return name in _OLD_NAMES or hasattr(keras.layers, name) or name in _own_classes(keras)


def unlisted_layers(keras: ModuleType) -> dict[str, type]:
    """By name, the classes that Keras ships and saves but may not find again when it loads.

    A CuDNN layer runs on a GPU only. Keras converts its weights for the plain layer.
    """
    unlisted = {
        name: classes[0]
        for name, classes in _own_classes(keras).items()
        if len(classes) == 1 and not hasattr(keras.layers, name) and name not in _LOADS_CODE
    }
    return unlisted | {"CuDNNLSTM": keras.layers.LSTM, "CuDNNGRU": keras.layers.GRU}


@cache
def _own_classes(keras: ModuleType) -> dict[str, list[type]]:
    """Each layer that the package defines, and in Keras 3 each operation."""
    found: dict[str, list[type]] = {}
    pending = [keras.Operation if keras.__name__ == "keras" else keras.layers.Layer]
    while pending:
        kind = pending.pop()
        is_own = kind.__module__.split(".")[0] == keras.__name__
        if is_own and kind not in found.setdefault(kind.__name__, []):
            found[kind.__name__].append(kind)
            pending += kind.__subclasses__()
    return found
