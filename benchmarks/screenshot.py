"""The pictures of the HTML profile and of a sweep's plot that the manual shows."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.record import ROOT
from rowcast.models.catalogue import save_example

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
)
_HEIGHT = 1076


def open_in_chromium(page: Path, action: str, height: int = _HEIGHT) -> str:
    """What headless Chromium prints when it opens a page with a flag such as `--dump-dom`."""
    assert CHROMIUM
    # Chromium's sandbox refuses to start as root.
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    user_data = f"--user-data-dir={page.with_suffix('.chromium')}"
    size = f"--window-size=1300,{height}"
    command = [CHROMIUM, *_FLAGS, size, *sandbox, user_data, action, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def main() -> None:
    if not CHROMIUM:
        print("skipped: Chromium is not installed")
        return
    _picture("profile", "recommender-dlrm", [], _HEIGHT)
    axes = "sram_bytes=16K,32K,64K,128K,256K", "precision=fp32,fp16", "vector_bits=512,1024,2048"
    _picture("sweep", "speech", [f"--set={axis}" for axis in axes], 690)


def _picture(command: str, example: str, flags: list[str], height: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, page = save_example(example, Path(folder)), Path(folder, "page.html")
        arguments = [command, str(model), "--html", str(page), *flags]
        subprocess.run([sys.executable, "-m", "rowcast", *arguments], check=True)
        open_in_chromium(page, f"--screenshot={ROOT / f'docs/images/{command}.png'}", height)
