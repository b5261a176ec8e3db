"""Whisper on the simulated DSP, from samples to words. The variable CLIP names another WAV file."""

import os
import sys
from pathlib import Path

import soundfile

from benchmarks.hub import exported
from benchmarks.record import record
from examples.whisper.log_mel import RATE
from examples.whisper.transcribe import compile_export, spelled, transcribe
from rowcast.reports.table import markdown_table

SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
CLOCK_HERTZ, LONGEST_SECONDS = 1e9, 30


def main() -> None:
    clip = os.environ.get("CLIP") or min(SPEECH.glob("*.wav"), default=None)
    if clip is None:
        sys.exit("pass CLIP=FILE, or for real speech: apt-get install pocketsphinx-testdata")
    samples, rate = soundfile.read(clip, dtype="int16")
    seconds = len(samples) / rate
    if rate != RATE or samples.ndim > 1 or not 0 < seconds <= LONGEST_SECONDS:
        sys.exit(f"{clip}: Whisper takes up to {LONGEST_SECONDS} s of one channel at {RATE} Hz")
    folder = exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    system = compile_export(folder)
    tokens, cycles = transcribe(system, samples)
    table = markdown_table(("model", "cycles"), [*cycles.items(), ("total", cycles.total())])
    report = (
        f"> {spelled(tokens, folder)}\n\n{table}\n\nThese are {len(tokens)} tokens for "
        f"{seconds:.1f} s of speech. At {CLOCK_HERTZ / 1e9:g} GHz the real-time factor is "
        f"{cycles.total() / CLOCK_HERTZ / seconds:.3f}.\nThe object has {system.summary()}."
    )
    if os.environ.get("CLIP"):
        print(report)
    else:
        record("docs/results.md", "whisper", report)
