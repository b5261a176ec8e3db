"""Runs a `cpu` object in this process."""

import ctypes
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding
from numpy.typing import ArrayLike, NDArray

from rowcast.intrinsics.native_object import WRONG_VECTOR_LENGTH, NativeFile
from rowcast.intrinsics.objects import HostObject
from rowcast.intrinsics.signature import Port, Signature
from rowcast.runtime.port_values import host_value
from rowcast.runtime.program import Program, Result, Tensors
from rowcast.support.errors import RowcastError, TrapError
from rowcast.targets.cpu.processor import host_processor, why_not_here
from rowcast.targets.native.description import Description, description_of
from rowcast.targets.native.header import c_header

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
        self._loaded: _Loaded | None = None
        self._converted = [port for port in self.signature.outputs if not _is_plain(port)]

    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, entry: str | None = None
    ) -> Result:
        """Call the model once. A call that fails a check leaves the state as it was."""
        self.entry(entry)
        with self._lock:
            loaded = self._loaded or self._load()
            outputs = loaded.call(inputs) if type(inputs) is dict else None
            if outputs is None:
                outputs = loaded.call_stored(self._stored(inputs))
        for port in self._converted:
            outputs[port.name] = host_value(port, outputs[port.name])
        return Result(outputs)

    def reset(self) -> None:
        with self._lock:
            if self._loaded:
                self._loaded.reset()

    def to_bytes(self) -> bytes:
        return self._content

    def summary(self) -> str:
        return f"{len(self._content):,} bytes, for cpu"

    def header(self) -> str:
        return c_header(self.signature, self.description)

    def _read_state(self) -> list[NDArray[Any]]:
        places = zip(self.signature.state, self.description.state_offsets, strict=True)
        state = (self._loaded or self._load()).state
        return [np.ndarray(port.shape, port.storage, state, at).copy() for port, at in places]

    def _load(self) -> "_Loaded":
        if reason := why_not_here(self.description.processor):
            raise ProcessorError(
                f"the object {reason}; link it there with its C header, or compile the model "
                "on this machine without --triple, --cpu and --features"
            )
        self._loaded = _Loaded(self._content, self.signature, self.description)
        return self._loaded


class _Input(NamedTuple):
    slot: int
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any] | None
    place: NDArray[Any] | None
    """None for a large tensor, which is read where the caller has it."""
    is_narrowed: bool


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
        inputs, outputs = (
            [_fixed_place(port) for port in ports]
            for ports in (signature.inputs, signature.outputs)
        )
        arrays = [*inputs, *outputs, *[self.state] * bool(signature.state), self._workspace]
        addresses = [None if each is None else each.ctypes.data for each in arrays]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)
        self._inputs = [
            _Input(slot, port.name, port.shape, _quick_type(port), place, not _is_plain(port))
            for slot, (port, place) in enumerate(zip(signature.inputs, inputs, strict=True))
        ]
        self._outputs = dict(zip((port.name for port in signature.outputs), outputs, strict=True))
        self._large_outputs = [
            (slot, port)
            for slot, port in enumerate(signature.outputs, start=len(inputs))
            if self._outputs[port.name] is None
        ]
        self.reset()

    def reset(self) -> None:
        self._reset(self.state.ctypes.data)

    def call(self, inputs: Mapping[str, Any]) -> Tensors | None:
        """The quick way, for arrays that are just what the model takes. None if any is not."""
        if len(inputs) != len(self._inputs):
            return None
        for slot, name, shape, dtype, place, is_narrowed in self._inputs:
            array = inputs.get(name)
            if type(array) is not np.ndarray or array.dtype is not dtype or array.shape != shape:
                return None
            if place is not None:
                place[...] = array
                if is_narrowed and place.astype(dtype).tobytes() != array.tobytes():
                    return None
            elif array.flags.c_contiguous and array.flags.aligned and not is_narrowed:
                self._table[slot] = array.ctypes.data
            else:
                return None
        return self._enter()

    def call_stored(self, inputs: list[NDArray[Any]]) -> Tensors:
        arrays = [np.require(array, requirements=["C", "A"]) for array in inputs]
        for port, array in zip(self._inputs, arrays, strict=True):
            if port.place is None:
                self._table[port.slot] = array.ctypes.data
            else:
                port.place[...] = array
        return self._enter()

    def _enter(self) -> Tensors:
        fresh = {}
        for slot, port in self._large_outputs:
            fresh[port.name] = _array_for(port)
            self._table[slot] = fresh[port.name].ctypes.data
        if code := self._call(self._table):
            raise self._failure(code)
        return {
            name: fresh[name] if place is None else place.copy()
            for name, place in self._outputs.items()
        }

    def _failure(self, code: int) -> RowcastError:
        if code == WRONG_VECTOR_LENGTH:
            bits = self._description.processor.sve_bits
            return ProcessorError(f"the object needs SVE vectors of exactly {bits} bits")
        return TrapError(self._signature.traps[code])


def _link(content: bytes) -> Any:
    """LLVM aborts at a symbol that it cannot find, so each is looked up first."""
    with _LOADING:
        machine = host_processor().target_machine()
        # In the global context: the collector could free one of its own before the engine.
        empty = binding.parse_assembly("")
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


def _is_plain(port: Port) -> bool:
    """Whether arrays cross a port unchanged."""
    return port.dtype == port.storage != "bool"


def _quick_type(port: Port) -> np.dtype[Any] | None:
    """The type of the arrays that need no conversion beyond the narrowing of integers."""
    return np.dtype(port.dtype) if _is_plain(port) or "int" in port.dtype else None


def _fixed_place(port: Port) -> NDArray[Any] | None:
    return _array_for(port) if port.size_bytes <= _LARGEST_COPIED_BYTES else None


def _array_for(port: Port) -> NDArray[Any]:
    return _aligned(port.size_bytes).view(port.storage).reshape(port.shape)


def _aligned(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size]
