"""WAV and FLAC files as the frames of a port. Only one frame is in memory at a time."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.intrinsics.signature import Port
from rowcast.support.errors import InputError, LimitError
from rowcast.support.file_guard import protect
from rowcast.support.integers import ceil_div

AUDIO_SUFFIXES = (".wav", ".flac")
MAX_HELD_SAMPLES = 1 << 26
"""In the frames of one file, where all of them are needed at once."""
FULL_SCALE = 1 << 15
_UNKNOWN_LENGTH = (1 << 63) - 1
# libsndfile shortens a WAV file's stated length to what it holds, and says so only in its log.
_SHORTENED = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_MAGICS = (b"RIFF", b"RIFX", b"RF64", b"fLaC")
MOST_CHANNELS = 8
"""A port whose shorter axis is longer than this holds features, unless a file has as many."""


def is_audio(path: Path) -> bool:
    """A pipe is not looked into, as that would use up its content."""
    if path.suffix.lower() in AUDIO_SUFFIXES or not path.is_file():
        return path.suffix.lower() in AUDIO_SUFFIXES
    with path.open("rb") as file:
        return file.read(4) in _MAGICS


def long_axes(port: Port) -> list[int]:
    return [size for size in port.shape if size != 1] or [1]


def can_hold_audio(port: Port) -> bool:
    is_sample = port.dtype == "int16" or port.dtype.startswith("float")
    return is_sample and len(long_axes(port)) <= 2 and 0 not in port.shape


class Framing:
    """Where a port keeps the samples and the channels of a frame."""

    def __init__(self, port: Port, channels: int, path: Path) -> None:
        axes = long_axes(port)
        if not can_hold_audio(port) or (axes[1:] and min(axes) > max(MOST_CHANNELS, channels)):
            raise InputError(
                f"{path} is audio, but {port} is not: that needs float or int16 samples along one "
                "axis, and at most one more of channels; compute its features first"
            )
        self.port, self.channels = port, min(axes) if axes[1:] else 1
        if channels != self.channels:
            raise InputError(
                f"{path} has {channels} channel{'s' * (channels > 1)}, but {port} takes "
                f"{self.channels}; nothing is mixed or resampled"
            )
        self.length = max(axes)
        self._has_channels_first = axes[0] < axes[-1]

    def frame_of(self, samples: NDArray[np.float64]) -> NDArray[Any]:
        """From [length, channels] at a full scale of 1."""
        if self.port.dtype == "int16":
            samples = np.rint(samples * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1)
        ordered = samples.T if self._has_channels_first else samples
        return ordered.astype(self.port.dtype).reshape(self.port.shape)

    def samples_of(self, frame: NDArray[Any]) -> NDArray[np.float64]:
        """The inverse. A bounded port's frame may be shorter."""
        real = frame.astype(np.float64) / (FULL_SCALE if self.port.dtype == "int16" else 1)
        if self._has_channels_first:
            return real.reshape(self.channels, -1).T
        return real.reshape(-1, self.channels)


class Clip:
    """A sequence of frames, `hop` samples apart. Zeros fill the last."""

    def __init__(
        self, path: Path, port: Port, hop: int | None, note: Callable[[str], None]
    ) -> None:
        import soundfile

        protect(path)
        self.path = path
        with self._reading():
            path.open("rb").close()  # For the system's own words on a file that is not there.
            self._file = soundfile.SoundFile(os.fsencode(path))
        self.framing = Framing(port, self._file.channels, path)
        self.hop = hop or self.framing.length
        self.rate: int = self._file.samplerate
        self.samples: int = self._file.frames
        self.subtype: str = self._file.subtype
        if not self.samples:
            raise InputError(f"{path} holds no samples")
        if self.samples == _UNKNOWN_LENGTH:
            raise InputError(f"{path} does not state its length; encode it to a file, not a pipe")
        if sizes := _SHORTENED.search(self._file.extra_info):
            stated, held = map(int, sizes.groups())
            note(
                f"{path} may be cut short: it holds {held:,} bytes of samples, of {stated:,} stated"
            )
        fitting = ceil_div(max(self.samples - self.framing.length, 0), self.hop) + 1
        self.shape = (min(fitting, ceil_div(self.samples, self.hop)), *port.shape)

    def cover_every_hop(self) -> None:
        """For a model that gives one hop a call: frames go on until one starts in the last hop."""
        self.shape = (ceil_div(self.samples, self.hop), *self.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, number: int) -> NDArray[Any]:
        if not 0 <= number < len(self):
            raise IndexError(number)
        with self._reading():
            self._file.seek(number * self.hop)
            samples = self._file.read(self.framing.length, always_2d=True, fill_value=0)
        if not np.isfinite(samples).all():
            raise InputError(f"{self.path} holds a NaN or an infinity in frame {number}")
        return self.framing.frame_of(samples)

    def whole(self) -> NDArray[Any]:
        if (held := int(np.prod(self.shape, dtype=object))) > MAX_HELD_SAMPLES:
            raise LimitError(
                f"the frames of {self.path} hold {held:,} samples, and the limit for verifying "
                f"or calibrating is {MAX_HELD_SAMPLES:,}; use a shorter clip"
            )
        return np.stack([self[number] for number in range(len(self))])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path}: cannot read it: {error.strerror}") from None
        except RuntimeError as error:
            cause = getattr(error, "error_string", error)
            raise InputError(
                f"{self.path} is damaged, or is no WAV or FLAC file: {cause}"
            ) from None


def audio_port(ports: list[Port], path: Path) -> Port:
    """The one that a file is meant for, where the user has named none."""
    fitting = [port for port in ports if can_hold_audio(port) and max(long_axes(port)) > 1]
    if len(ports) == 1 or len(fitting) == 1:
        return (fitting or ports)[0]
    names = ", ".join(repr(port.name) for port in ports) or "none"
    raise InputError(f"{path} is audio, and is for one of several tensors: {names}")


def require_one_rate(clips: list[Clip], rate: int | None = None) -> None:
    """`rate` is the model's, if the user has stated it."""
    for clip in clips:
        if clip.rate != (rate or clips[0].rate):
            other = f"--rate is {rate:,}" if rate else f"{clips[0].path} has {clips[0].rate:,}"
            raise InputError(
                f"{clip.path} has {clip.rate:,} samples a second, but {other}; nothing is resampled"
            )
