"""Loads a `.keras` or `.h5` model, with the Keras that wrote it."""

import functools
import re
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorflow as tf

from rowcast.frontends.frameworks import blaming, require
from rowcast.frontends.limits import check_shape
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import check_names
from rowcast.frontends.tensorflow.keras_config import (
    KerasConfig,
    refuse_stored_code,
    unlisted_layers,
    unzipped_files,
)
from rowcast.frontends.tensorflow.source import Source, declare_input, node_path
from rowcast.support.errors import ModelError, UnsupportedError

_LAYER_MARK = "rowcast_layer_"
_loading = threading.Lock()


def load_keras_model(path: Path, config: KerasConfig, request: ImportRequest) -> Source:
    keras = require(config.package)
    if keras.backend.backend() != "tensorflow":
        raise ModelError("Keras is set to another backend; set KERAS_BACKEND=tensorflow")
    with blaming("Keras cannot load the model"):
        refuse_stored_code(config, keras)
        with _limited_weights(keras):
            model = _load(keras, path, config.suffix)
        if not getattr(model, "inputs", None):
            raise ModelError("the model was saved before it was built; give it an Input layer")
        return _source(keras, model, request)


@contextmanager
def _limited_weights(keras: ModuleType) -> Iterator[None]:
    """Keras fills each weight at the size that the description states, before it reads any."""
    with _loading:
        add_weight = keras.layers.Layer.add_weight

        def limited(layer: Any, *arguments: Any, **keywords: Any) -> Any:
            # The shape's position differs between versions of Keras.
            for shape in (*arguments, keywords.get("shape")):
                if isinstance(shape, tuple | list | tf.TensorShape):
                    check_shape([size or 0 for size in shape], f"a weight of {layer.name!r}")
            return add_weight(layer, *arguments, **keywords)

        keras.layers.Layer.add_weight = limited
        try:
            yield
        finally:
            keras.layers.Layer.add_weight = add_weight


def _load(keras: ModuleType, path: Path, suffix: str) -> Any:
    """Keras tells formats by the file's name, so anything else is read from a copy."""
    if path.suffix == suffix and path.is_file():
        layers = unlisted_layers(keras)
        return keras.models.load_model(str(path.absolute()), layers, compile=False, safe_mode=True)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"model{suffix}")
        (_zip_folder if path.is_dir() else shutil.copyfile)(path, copy)
        return _load(keras, copy, suffix)


def _zip_folder(folder: Path, target: Path) -> None:
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in unzipped_files(folder):
            archive.write(file, file.relative_to(folder))


def _source(keras: ModuleType, model: Any, request: ImportRequest) -> Source:
    names = _tensor_names(model.outputs)
    tensors = {name: tensor for tensor, name in names.values()}
    check_names(request.inputs or (), tensors, "--input-at", "layer")
    check_names(request.outputs or (), tensors, "--output-at", "layer")
    outputs = [tensors[name] for name in request.outputs or ()] or list(model.outputs)
    inputs = list(model.inputs)
    if request.inputs or request.outputs:
        cuts = [tensors[name] for name in request.inputs or ()]
        used = {id(tensor) for tensor in _upstream(outputs, cuts)}
        if unused := [names[id(cut)][1] for cut in cuts if id(cut) not in used]:
            raise ModelError(f"--input-at: no output depends on the layer {unused[0]!r}")
        inputs = cuts + [t for t in inputs if id(t) in used - {id(cut) for cut in cuts}]
    _refuse_strings(inputs, outputs, names)
    declared = [declare_input(_name_of(t, names), t.dtype, tuple(t.shape)) for t in inputs]
    output_names = [_name_of(tensor, names) for tensor in outputs]
    layer_name = _mark_layers(model)
    flat = keras.Model(inputs, outputs)

    def call(arguments: list[tf.Tensor]) -> list[tf.Tensor]:
        return list(tf.nest.flatten(flat(arguments, training=False)))

    return Source(declared, output_names, call, layer_name, owner=model)


def _refuse_strings(
    inputs: Sequence[Any], outputs: Sequence[Any], names: dict[int, tuple[Any, str]]
) -> None:
    if any(tensor.dtype == "string" for tensor in inputs):
        cuts = [
            f"--input-at {_name_of(tensor, names)}"
            for tensor in _upstream(outputs, inputs)
            if tensor.dtype != "string" and any(x.dtype == "string" for x in _sources(tensor))
        ]
        raise UnsupportedError(f"the model takes strings; leave them to the host: {' '.join(cuts)}")


def _sources(tensor: Any) -> Sequence[Any]:
    layer, call, _ = tensor._keras_history
    node = layer._inbound_nodes[call]
    return list(node.keras_inputs if hasattr(node, "keras_inputs") else node.input_tensors)


def _name_of(tensor: Any, names: dict[int, tuple[Any, str]]) -> str:
    return names[id(tensor)][1] if id(tensor) in names else str(tensor._keras_history[0].name)


def _upstream(outputs: Sequence[Any], cuts: Sequence[Any] = ()) -> list[Any]:
    """The symbolic tensors that the outputs depend on, the outputs first."""
    stops = {id(cut) for cut in cuts}
    found = {id(tensor): tensor for tensor in outputs}
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        for source in () if id(tensor) in stops else _sources(tensor):
            if id(source) not in found:
                found[id(source)] = source
                pending.append(source)
    return list(found.values())


def _tensor_names(outputs: Sequence[Any]) -> dict[int, tuple[Any, str]]:
    """Each tensor and its name, by identity: its layer's, then `layer:1` and so on for others."""
    names: dict[int, tuple[Any, str]] = {}
    counts: dict[str, int] = {}
    tensors, given = _upstream(outputs), len({id(output) for output in outputs})
    inner = sorted(tensors[given:], key=lambda tensor: tuple(tensor._keras_history)[1:])
    for tensor in tensors[:given] + inner:
        layer = tensor._keras_history[0].name
        count = counts[layer] = counts.get(layer, -1) + 1
        names[id(tensor)] = tensor, f"{layer}:{count}" if count else layer
    return names


def _mark_layers(model: Any) -> Callable[[str], str]:
    """Has each layer trace in a numbered scope, since Keras's own scopes change the names."""
    names: list[str] = []

    def mark(layer: Any) -> None:
        scope, call = f"{_LAYER_MARK}{len(names)}_", layer.call
        names.append(layer.name)

        @functools.wraps(call)
        def marked(*arguments: Any, **keywords: Any) -> Any:
            with tf.name_scope(scope):
                return call(*arguments, **keywords)

        layer.call = marked
        for inner in getattr(layer, "layers", ()):
            mark(inner)

    for layer in model.layers:
        mark(layer)

    def layer_name(scoped_name: str) -> str:
        numbers = re.findall(rf"{_LAYER_MARK}(\d+)_", scoped_name)
        path = dict.fromkeys(names[int(number)] for number in numbers)
        return "/".join(path) or node_path(scoped_name)

    return layer_name
