"""Writes the frames of an output as sound, as they come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.intrinsics.signature import Port
from rowcast.runtime.audio import MOST_CHANNELS, Clip, Framing, long_axes
from rowcast.support.errors import InputError, RowcastError
from rowcast.support.files import writing

_BITS = {"PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
_WORD = 1 << 31


class Recording:
    """Frames that are longer than the hop overlap, and are added or averaged there."""

    def __init__(
        self, path: Path, port: Port, source: Clip | None, rate: int, is_mean: bool
    ) -> None:
        """Without a `source`, the frames follow one another."""
        axes = long_axes(port)
        self.framing = Framing(port, 1 if len(axes) < 2 else min(*axes, MOST_CHANNELS), path)
        if source and self.framing.length not in (source.hop, source.framing.length):
            raise InputError(
                f"{port} is no audio at the rate of {source.path}: it must have the length of a "
                f"frame, {source.framing.length}, or of the hop, {source.hop}"
            )
        self._path, self._rate, self._is_mean = path, rate, is_mean
        self._hop, self._left = (source.hop, source.samples) if source else (0, -1)
        self._format = "FLAC" if path.suffix.lower() == ".flac" else "WAV"
        kept = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE") if self._format == "WAV" else ("PCM_24",)
        self._subtype = source.subtype if source and source.subtype in kept else "PCM_16"
        # A last column counts the frames that cover each sample.
        self._pending = np.zeros((0, self.framing.channels + 1))
        self.clipped = 0

    @property
    def overlaps(self) -> bool:
        return 0 < self._hop < self.framing.length

    @contextmanager
    def opened(self) -> Iterator[Callable[[NDArray[Any]], None]]:
        """Gives the function that takes each frame. The file appears if the block ends well."""
        import soundfile

        with TemporaryDirectory() as folder:
            draft, layout = (
                Path(folder, "sound"),
                (self._rate, self.framing.channels, self._subtype),
            )
            try:
                with soundfile.SoundFile(draft, "w", *layout, format=self._format) as file:
                    yield lambda frame: file.write(self._finished(self._added(frame)))
                    rest = max(self._left, 0) if self._hop else len(self._pending)
                    file.write(self._finished(rest))
            except (soundfile.SoundFileError, OverflowError) as error:
                cause = getattr(error, "error_string", error)
                raise RowcastError(
                    f"{self._path}: cannot write it at {self._rate:,} Hz: {cause}"
                ) from None
            with writing(self._path) as stream, draft.open("rb") as written:
                copyfileobj(written, stream)

    def _added(self, frame: NDArray[Any]) -> int:
        """Gives the number of samples that no later frame will change."""
        samples = self.framing.samples_of(frame)
        if not np.isfinite(samples).all():
            raise InputError(f"output {self.framing.port.name!r} holds a NaN or an infinity")
        self._make_room(len(samples))
        self._pending[: len(samples)] += np.column_stack([samples, np.ones(len(samples))])
        return min(self._hop, self._left) if self._hop else len(samples)

    def _make_room(self, count: int) -> None:
        self._pending = np.pad(self._pending, [(0, max(count - len(self._pending), 0)), (0, 0)])

    def _finished(self, count: int) -> NDArray[Any]:
        self._make_room(count)
        done, self._pending = self._pending[:count], self._pending[count:]
        self._left -= count
        samples = done[:, :-1] / (np.maximum(done[:, -1:], 1) if self._is_mean else 1)
        if (bits := _BITS.get(self._subtype)) is None:
            return samples
        step = 1 << 32 - bits
        words = np.rint(samples * (_WORD // step)) * step
        self.clipped += int((abs(words) > _WORD).sum())
        return np.asarray(words.clip(-_WORD, _WORD - step), np.int32)
