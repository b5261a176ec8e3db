"""Runs a `cpu` object in this process."""

import ctypes
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import binding
from numpy.typing import ArrayLike, NDArray

from rowcast.intrinsics.errors import RowcastError, TrapError
from rowcast.intrinsics.native_object import NativeFile
from rowcast.intrinsics.objects import HostObject
from rowcast.intrinsics.signature import Port, Signature
from rowcast.port_values import host_value
from rowcast.program import Program, Result
from rowcast.targets.cpu_object import WRONG_VECTOR_LENGTH, Description, description_of
from rowcast.targets.processor import host_processor, why_not_here

_ALIGNMENT = 64
# Copying a small tensor to a fixed place is quicker than asking NumPy for its address.
_LARGEST_COPIED_BYTES = 32 << 10
_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_LOADING = threading.Lock()


class ProcessorError(RowcastError):
    """An object's code is not for the processor that is asked to run it."""


class CpuProgram(Program):
    """Native code. It is loaded at the first call, so an object for any processor can be saved."""

    def __init__(self, program: HostObject) -> None:
        super().__init__(program.signature)
        self.description = description_of(program)
        self._content = program.sections["object"]
        inputs = self.signature.inputs
        self._expected = [(port.name, port.shape, _plain_type(port)) for port in inputs]
        self._names = [port.name for port in self.signature.outputs]
        self._converted = [port for port in self.signature.outputs if _plain_type(port) is None]

    def run(self, inputs: Mapping[str, ArrayLike] | None = None) -> Result:
        """Call the model once. A call that fails a check leaves the state as it was."""
        arrays = self._as_they_are(inputs) or self._stored(inputs)
        with self._lock:
            outputs = dict(zip(self._names, self._loaded.call(arrays), strict=False))
        for port in self._converted:
            outputs[port.name] = host_value(port, outputs[port.name])
        return Result(outputs)

    def reset(self) -> None:
        with self._lock:
            self._loaded.reset()

    def to_bytes(self) -> bytes:
        return self._content

    def _as_they_are(self, inputs: object) -> list[NDArray[Any]]:
        """The inputs, if none needs converting or refusing."""
        if type(inputs) is not dict or len(inputs) != len(self._expected):
            return []
        arrays = []
        for name, shape, dtype in self._expected:
            array = inputs.get(name)
            if type(array) is not np.ndarray or array.dtype is not dtype or array.shape != shape:
                return []
            arrays.append(array)
        return arrays

    def _execute(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        return self._loaded.call(inputs)

    def _read_state(self) -> list[NDArray[Any]]:
        places = zip(self.signature.state, self.description.state_offsets, strict=True)
        state = self._loaded.state
        return [np.ndarray(port.shape, port.storage, state, at).copy() for port, at in places]

    @cached_property
    def _loaded(self) -> "_Loaded":
        if reason := why_not_here(self.description.processor):
            raise ProcessorError(
                f"the object {reason}; link it there with its C header, or compile the model "
                "on this machine without --triple, --cpu and --features"
            )
        return _Loaded(self._content, self.signature, self.description)


class _Loaded:
    """The code in memory, with its workspace, its state and its table of arguments."""

    def __init__(self, content: bytes, signature: Signature, description: Description) -> None:
        self._signature, self._description = signature, description
        self._engine = _link(content)
        self._call, self._reset = (
            _FUNCTION(self._engine.get_function_address(f"{description.name}_{function}"))
            for function in ("call", "reset")
        )
        self.state = _aligned(description.state_bytes)
        self._workspace = _aligned(description.workspace_bytes)
        self._inputs = [_fixed_place(port) for port in signature.inputs]
        self._outputs = [_fixed_place(port) for port in signature.outputs]
        arrays = [*self._inputs, *self._outputs, *[self.state] * bool(signature.state)]
        addresses = [0 if each is None else each.ctypes.data for each in [*arrays, self._workspace]]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)
        self._large_outputs = [
            (len(self._inputs) + at, at, port)
            for at, port in enumerate(signature.outputs)
            if self._outputs[at] is None
        ]
        self.reset()

    def reset(self) -> None:
        self._reset(self.state.ctypes.data)

    def call(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        for at, place in enumerate(self._inputs):
            if place is None:
                inputs[at] = np.require(inputs[at], requirements="CA")
                self._table[at] = inputs[at].ctypes.data
            else:
                place[...] = inputs[at]
        fresh = {}
        for slot, at, port in self._large_outputs:
            fresh[at] = _array_for(port)
            self._table[slot] = fresh[at].ctypes.data
        if code := self._call(self._table):
            raise self._failure(code)
        return [fresh[at] if each is None else each.copy() for at, each in enumerate(self._outputs)]

    def _failure(self, code: int) -> RowcastError:
        if code == WRONG_VECTOR_LENGTH:
            bits = self._description.processor.sve_bits
            return ProcessorError(f"the object needs SVE vectors of exactly {bits} bits")
        return TrapError(self._signature.traps[code])


def _link(content: bytes) -> Any:
    """LLVM aborts at a symbol that it cannot find, so each is looked up first."""
    with _LOADING:
        machine = host_processor().target_machine()
        empty = binding.parse_assembly("", binding.create_context())
        engine = binding.create_mcjit_compiler(empty, machine, use_lmm=True)
        for symbol in NativeFile(content).undefined_symbols():
            _provide(symbol)
        engine.add_object_file(binding.ObjectFileRef.from_data(content))
        engine.finalize_object()
    return engine


def _provide(symbol: str) -> None:
    for library in (None, "libm.so.6", "libpthread.so.0", "libgcc_s.so.1"):
        with suppress(OSError, AttributeError):
            address = ctypes.cast(ctypes.CDLL(library)[symbol], ctypes.c_void_p).value
            binding.add_symbol(symbol, address)
            return
    raise ProcessorError(f"the object calls {symbol}, which this system's C libraries lack")


def _plain_type(port: Port) -> np.dtype[Any] | None:
    """The type of an array that crosses a port unchanged."""
    return np.dtype(port.dtype) if port.dtype == port.storage != "bool" else None


def _fixed_place(port: Port) -> NDArray[Any] | None:
    return _array_for(port) if port.size_bytes <= _LARGEST_COPIED_BYTES else None


def _array_for(port: Port) -> NDArray[Any]:
    return _aligned(port.size_bytes).view(port.storage).reshape(port.shape)


def _aligned(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size]
