"""Runs an `opencl` object through pyopencl. Only inputs and outputs cross to the device."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowcast.intrinsics.object_file import write_object
from rowcast.intrinsics.objects import HostObject
from rowcast.intrinsics.signature import Port
from rowcast.runtime.port_values import host_values
from rowcast.runtime.program import Program, Result
from rowcast.support.errors import FormatError, RowcastError, TrapError
from rowcast.targets.opencl import commands
from rowcast.targets.opencl.commands import Address, Command, Launch, Schedule, Span, read_schedule

DEVICE_VARIABLE = "ROWCAST_OPENCL_DEVICE"
_LONGEST_MESSAGE = 600
_MOST_KERNELS = 16_384


class DeviceError(RowcastError):
    """There is no OpenCL device, or it cannot run the program."""


def choose_device() -> Any:
    """A GPU if there is one. The environment may name another device, by any part of its name."""
    cl = _pyopencl()
    devices = []
    for platform in _or_empty(cl.get_platforms):
        devices += _or_empty(platform.get_devices)
    if not devices:
        raise DeviceError(
            "there is no OpenCL device; install your GPU's OpenCL driver, or to run on the "
            "processor, PoCL (`apt-get install pocl-opencl-icd`)"
        )
    wanted = os.environ.get(DEVICE_VARIABLE, "")
    matching = [device for device in devices if wanted.lower() in device.name.lower()]
    if not matching:
        names = ", ".join(repr(device.name) for device in devices)
        raise DeviceError(f"{DEVICE_VARIABLE}={wanted} names no OpenCL device; there are {names}")
    return max(matching, key=lambda device: bool(device.type & cl.device_type.GPU))


class OpenClProgram(Program):
    """The device builds the kernels at the first call, so compiling and saving need no device."""

    def __init__(self, program: HostObject) -> None:
        super().__init__(program.signature)
        if missing := {"kernels", "schedule", "weights"} - program.sections.keys():
            raise FormatError(f"the object has no {min(missing)}; compile it again")
        self._object = program
        self._schedule = read_schedule(program.sections["schedule"])

    @property
    def device_name(self) -> str:
        with self._lock, _reporting():
            return str(self._device.queue.device.name)

    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, entry: str | None = None
    ) -> Result:
        self.entry(entry)
        arrays = self._stored(inputs)
        with self._lock:
            return Result(host_values(self.signature.outputs, self._execute(arrays)))

    def reset(self) -> None:
        with self._lock, _reporting():
            self._device.reset()

    def to_bytes(self) -> bytes:
        return write_object(self._object)

    def summary(self) -> str:
        return f"{len(self.to_bytes()):,} bytes, for opencl"

    def _execute(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        span = self._schedule.inputs
        staged = np.empty(span.size, np.uint8)
        for place, array in zip(_tensors(staged, self.signature.inputs, span), inputs, strict=True):
            place[...] = array
        with _reporting():
            device = self._device
            # Dropping the event of a transfer waits for it, so it is held until the end.
            sending = device.write(span.start, staged)
            device.perform(self._schedule.commands)
            outputs = self._read(self.signature.outputs, self._schedule.outputs)
            del sending
        return outputs

    def _read_state(self) -> list[NDArray[Any]]:
        with _reporting():
            return self._read(self.signature.state, self._schedule.state)

    def _read(self, ports: Sequence[Port], span: Span) -> list[NDArray[Any]]:
        return _tensors(self._device.read(self._device.memory, span.start, span.size), ports, span)

    @cached_property
    def _device(self) -> "_Device":
        sections = self._object.sections
        return _Device(sections["kernels"].decode(), sections["weights"], self._schedule)


class _Device:
    """A program's buffers and kernels on a device. Each launch has its arguments set once."""

    def __init__(self, source: str, weights: bytes, schedule: Schedule) -> None:
        cl = self._cl = _pyopencl()
        context = _context_of(choose_device())
        self.queue = cl.CommandQueue(context)
        flags = cl.mem_flags
        self.memory = cl.Buffer(context, flags.READ_WRITE, max(schedule.memory_bytes, 1))
        self._weights = cl.Buffer(
            context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=weights or bytes(1)
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            self._program = cl.Program(context, source).build(["-w"])
        self._state, self._offset_type = schedule.state, np.dtype(schedule.offset_type).type
        self._moving: dict[int, list[Address]] = {}
        self._kernels: dict[tuple[int, ...], Any] = {}
        self._scalars: dict[int, int] = {}
        self.reset()

    def reset(self) -> None:
        if size := self._state.size:
            place = {"byte_count": size, "dst_offset": self._state.start}
            self._cl.enqueue_copy(self.queue, self.memory, self._weights, **place)

    def write(self, start: int, data: NDArray[Any]) -> Any:
        if not data.size:
            return None
        return self._cl.enqueue_copy(
            self.queue, self.memory, data, dst_offset=start, is_blocking=False
        )

    def read(self, buffer: Any, start: int, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        if size:
            self._cl.enqueue_copy(self.queue, data, buffer, src_offset=start)
        return data

    def perform(self, block: Sequence[Command]) -> None:
        scalars = self._scalars
        for command in block:
            match command:
                case Launch():
                    self._launch(command)
                case commands.Fetch(scalar, address):
                    word = self.read(self._buffer(address), 4 * address.element(scalars), 4)
                    scalars[scalar] = int(word.view(np.int32)[0])
                case commands.Put(scalar, address):
                    value, start = np.int32(scalars[scalar]), 4 * address.element(scalars)
                    self._cl.enqueue_fill_buffer(self.queue, self.memory, value, start, 4)
                case commands.For(scalar, trips, body):
                    for scalars[scalar] in range(trips):
                        self.perform(body)
                case commands.While(scalar, head, body):
                    self.perform(head)
                    while scalars[scalar]:
                        self.perform([*body, *head])
                case commands.If(scalar, then, otherwise):
                    self.perform(then if scalars[scalar] else otherwise)
                case commands.Trap(message):
                    raise TrapError(message)

    def _launch(self, launch: Launch) -> None:
        """Setting arguments is slow, so a launch in a loop has a kernel for each set of them."""
        if id(launch) not in self._moving:
            self._moving[id(launch)] = [address for address in launch.operands if address.terms]
        key = id(launch), *(address.element(self._scalars) for address in self._moving[id(launch)])
        kernel = self._kernels.get(key)
        if kernel is None:
            kernel = self._prepare(launch)
            if len(self._kernels) < _MOST_KERNELS or len(key) == 1:
                self._kernels[key] = kernel
        self._cl.enqueue_nd_range_kernel(self.queue, kernel, launch.grid, launch.group)

    def _prepare(self, launch: Launch) -> Any:
        kernel, device = self._cl.Kernel(self._program, launch.kernel), self.queue.device
        limit = kernel.get_work_group_info(self._cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        if limit < math.prod(launch.group):
            raise DeviceError(
                f"{launch.kernel} needs work-groups of {math.prod(launch.group)}, but "
                f"{device.name} allows {limit}; choose another device with {DEVICE_VARIABLE}"
            )
        for number, address in enumerate(launch.operands):
            kernel.set_arg(2 * number, self._buffer(address))
            kernel.set_arg(2 * number + 1, self._offset_type(address.element(self._scalars)))
        return kernel

    def _buffer(self, address: Address) -> Any:
        return self._weights if address.in_weights else self.memory


def _tensors(memory: NDArray[np.uint8], ports: Sequence[Port], span: Span) -> list[NDArray[Any]]:
    places = zip(ports, span.offsets, strict=True)
    return [np.ndarray(port.shape, port.storage, memory, offset) for port, offset in places]


def _pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError:
        raise DeviceError(
            "running an opencl program needs pyopencl: pip install pyopencl"
        ) from None
    return pyopencl


def _or_empty(listing: Any) -> list[Any]:
    """OpenCL reports an empty list as an error."""
    try:
        return list(listing())
    except _pyopencl().Error:
        return []


@cache
def _context_of(device: Any) -> Any:
    return _pyopencl().Context([device])


@contextmanager
def _reporting() -> Iterator[None]:
    cl = _pyopencl()
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"the OpenCL device failed: {str(error)[:_LONGEST_MESSAGE]}") from None
