"""Puts a measured table into the page that shows it."""

import re
from pathlib import Path

from rowcast.support.files import read_text, write_file

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def record(page: str, name: str, markdown: str) -> None:
    """Print `markdown`, and put it between `<!-- name -->` and `<!-- /name -->` in a page."""
    markdown = markdown.strip()
    print(f"\n{markdown}\n", flush=True)
    path = ROOT / page
    block = re.compile(f"(<!-- {name} -->).*?(<!-- /{name} -->)", re.DOTALL)
    text, count = block.subn(lambda old: f"{old[1]}\n{markdown}\n{old[2]}", read_text(path))
    if count != 1:
        raise LookupError(f"{page} must mark one block named {name}")
    write_file(path, text)
