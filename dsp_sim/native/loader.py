"""Gives the native core for a vector width: from this process, from the cache, or newly built."""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
from llvmlite import binding

from rowcast.intrinsics import table
from rowcast.support import integers
from rowcast.support.errors import RowcastError
from rowcast.support.files import write_file

_DIGEST_BYTES = 32
_LOCK = threading.Lock()


def native_core(vector_bytes: int) -> Callable[[int], int]:
    """`pipeline.run`, which takes the address of a `Core`. It runs without Python's lock."""
    with _LOCK:
        return _load(vector_bytes)[0]


def cache_folder() -> Path:
    if chosen := os.environ.get("ROWCAST_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rowcast"


@cache
def _load(vector_bytes: int) -> tuple[Callable[[int], int], binding.ExecutionEngine]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    processor, features = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    if "-f16c" in features:
        _load_half_conversions()
    target = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=processor, features=features, opt=2, jit=True
    )
    code = core_code(vector_bytes, target, f"{target.triple} {processor} {features}")
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
    return prototype(engine.get_function_address("dsp.run")), engine


def core_code(vector_bytes: int, target: binding.TargetMachine, host: str) -> bytes:
    """The core's object file, from the cache if it holds a sound one for this host."""
    name = f"core-{8 * vector_bytes}-{_fingerprint(host)}.bin"
    code = _read_cached(name)
    if code is None:
        from rowcast.dsp_sim.native.build import build_core

        code = build_core(vector_bytes, target)
        _write_cached(name, code)
    return code


def _load_half_conversions() -> None:
    """An x86 processor without F16C converts fp16 by routines that LLVM expects of the system."""
    with suppress(RuntimeError):
        binding.load_library_permanently("libgcc_s.so.1")
    if not binding.address_of_symbol("__truncsfhf2"):
        raise RowcastError("the simulator needs a processor with F16C, or libgcc 12 or later")


def _fingerprint(host: str) -> str:
    """A digest of all that the core's code depends on."""
    simulator, intrinsics = Path(__file__).parents[1], Path(table.__file__).parent
    sources = [*simulator.glob("core/*.py"), *simulator.glob("native/*.py"), simulator / "plans.py"]
    sources += [intrinsics / f"{name}.py" for name in ("table", "opcode", "machine")]
    sources.append(Path(integers.__file__))
    digest = hashlib.sha256(f"{llvmlite.__version__} {host}".encode())
    for source in sorted(sources):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read_cached(name: str) -> bytes | None:
    try:
        content = (cache_folder() / name).read_bytes()
    except (OSError, RuntimeError):
        return None
    code = content[_DIGEST_BYTES:]
    return code if content[:_DIGEST_BYTES] == _digest(name, code) else None


def _write_cached(name: str, code: bytes) -> None:
    """A cache that cannot be written, or a user without a home, only costs time."""
    with suppress(OSError, RuntimeError, RowcastError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        write_file(cache_folder() / name, _digest(name, code) + code)
