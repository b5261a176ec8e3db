"""The picture of the HTML profile that the README shows."""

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
    "--window-size=1300,1066",
)


def open_in_chromium(page: Path, action: str) -> str:
    """What headless Chromium prints when it opens a page with a flag such as `--dump-dom`."""
    assert CHROMIUM
    # Chromium's sandbox refuses to start as root.
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    user_data = f"--user-data-dir={page.with_suffix('.chromium')}"
    command = [CHROMIUM, *_FLAGS, *sandbox, user_data, action, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def main() -> None:
    if not CHROMIUM:
        print("skipped: Chromium is not installed")
        return
    with tempfile.TemporaryDirectory() as folder:
        model, page = save_example("recommender-dlrm", Path(folder)), Path(folder, "page.html")
        command = ["-m", "rowcast", "profile", str(model), "--html", str(page)]
        subprocess.run([sys.executable, *command], check=True)
        open_in_chromium(page, f"--screenshot={ROOT / 'docs/images/profile.png'}")
