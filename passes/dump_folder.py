"""The folder of `--dump-ir`, which may hold a user's files too.

A manifest there lists what was dumped, with checksums. Nothing else is replaced or removed.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mlir import ir

from rowcast.passes.dumps import (
    WEIGHTS_FOLDER,
    WeightNames,
    content_name,
    weight_file,
    weights_named_in,
)
from rowcast.passes.provenance import Listing, Provenance
from rowcast.support.errors import RowcastError
from rowcast.support.file_guard import claim, is_protected
from rowcast.support.files import write_file

MANIFEST = ".rowcast-dumps"
_WITH_WEIGHTS = (".mlir", ".ll", ".mir", ".s", ".cl")
_ENTRY = re.compile(
    rf"^([0-9a-f]{{64}})  (\d+-[\w-]+\.\w+|{WEIGHTS_FOLDER}/w[0-9a-f]+\.bin)$", re.MULTILINE
)


class DumpFolder:
    """Numbered files, one a stage. Each large constant is written once, under `weights/`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._count, self.digits = 0, 2
        self._weights = WeightNames()
        self._checksums: dict[str, str] = {}
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RowcastError(f"cannot dump IR into {path}: {error.strerror}") from None

    def write_listing(self, listing: Listing, provenance: Provenance | None) -> None:
        text, weights = listing.text, {}
        if provenance and listing.facts is not None:
            files = {key: weight_file(content_name(part)) for key, part in listing.data.items()}
            weights = {files[key]: part for key, part in listing.data.items()}
            own = replace(
                provenance,
                stage=listing.stage,
                suffix=listing.suffix,
                facts=dict(listing.facts),
                files=files,
            )
            text = f"{text.rstrip()}\n{own.as_comment(listing.suffix)}"
        self._write_stage(f"{listing.stage}{listing.suffix}", text, weights)

    def write_module(self, name: str, module: ir.Module, provenance: Provenance | None) -> None:
        text, weights = self._weights.split(module)
        ending = provenance.as_comment(".mlir") if provenance else ""
        self._write_stage(f"{name}.mlir", text + ending, weights)

    def _write_stage(self, name: str, text: str, weights: Mapping[str, bytes]) -> None:
        try:
            # By the first stage the model has been read, so its files are protected.
            if self._count == 0:
                self._remove_earlier_dumps()
            if weights:
                (self.path / WEIGHTS_FOLDER).mkdir(exist_ok=True)
            self._write({**weights, f"{self._count:0{self.digits}d}-{name}": text.encode()})
        except OSError as error:
            raise RowcastError(f"cannot dump IR into {self.path}: {error.strerror}") from None
        self._count += 1

    def _write(self, files: Mapping[str, bytes]) -> None:
        """The manifest comes first, so that no accident leaves a dump that it does not list."""
        new = {}
        for name, content in files.items():
            file, checksum = self.path / name, hashlib.sha256(content).hexdigest()
            if name not in self._checksums:
                claim(file)
            if not os.path.lexists(file):
                new[file], self._checksums[name] = content, checksum
            elif _checksum(file) != checksum:
                raise _refusal(file, "which no earlier dump is known to have written")
        lines = (f"{checksum}  {name}\n" for name, checksum in self._checksums.items())
        write_file(self.path / MANIFEST, "".join(lines))
        for file, content in new.items():
            write_file(file, content)

    def _remove_earlier_dumps(self) -> None:
        listed = _read_manifest(self.path)
        for name, checksum in listed.items():
            if is_protected(self.path / name):
                raise _refusal(self.path / name, "which is an input")
            if _checksum(self.path / name) != checksum:
                raise _refusal(self.path / name, "which has been edited")
        # A dump that the user has copied or renamed still needs its weights.
        kept = [
            file
            for file in self.path.iterdir()
            if file.suffix in _WITH_WEIGHTS and file.name not in listed
        ]
        needed = {name for file in kept if file.is_file() for name in weights_named_in(file)}
        claim(self.path / MANIFEST)
        for name, checksum in listed.items():
            if name in needed:
                self._checksums[name] = checksum
            else:
                (self.path / name).unlink(missing_ok=True)


def stage_files(folder: Path) -> list[Path]:
    """The latest dumps in a folder, in order."""
    return [folder / name for name in _read_manifest(folder) if name[0].isdigit()]


def _read_manifest(folder: Path) -> dict[str, str]:
    """By name, the checksum with which each dump that still exists was written."""
    if not (folder / MANIFEST).exists():
        return {}
    entries = _ENTRY.findall((folder / MANIFEST).read_text(errors="replace"))
    return {name: checksum for checksum, name in entries if os.path.lexists(folder / name)}


def _checksum(file: Path) -> str | None:
    if file.is_symlink() or not file.is_file():
        return None
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _refusal(file: Path, reason: str) -> RowcastError:
    return RowcastError(
        f"--dump-ir would replace {file}, {reason}; move that file, or name another folder"
    )
