"""The shape of the tree: imports run one way, and the wheel leaves nothing out."""

import ast
import graphlib
import re
import tomllib

import pytest

from rowcast.intrinsics.table import OPCODES
from rowcast.targets.base import all_kinds

MAY_IMPORT = {
    "support": set(),
    "intrinsics": {"support"},
    "dialects": {"support", "intrinsics"},
    "dsp_sim": {"support", "intrinsics"},
    "passes": {"support", "dialects"},
}
SHARED = ("passes", "compiler/driver", "compiler/commands", "compiler/runtime")
DSP_TOOLS = {"assemble.py", "llc.py", "objdump.py"}


@pytest.fixture(scope="module")
def imports(root, setuptools_table):
    """For each module, those that it imports anywhere, also inside a function."""
    paths = {
        f"{package}.{path.stem}".removesuffix(".__init__"): path
        for package, path in source_files(root, setuptools_table)
        if path.suffix == ".py"
    }
    return {
        name: set(named_in(path, paths)) & paths.keys() - {name} for name, path in paths.items()
    }


def named_in(path, modules):
    for statement in ast.walk(ast.parse(path.read_text())):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            names = (f"{statement.module}.{alias.name}" for alias in statement.names)
            yield from (name if name in modules else statement.module for name in names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(imports, folder):
    own = [used for name, used in imports.items() if name.split(".")[1:2] == [folder]]
    parts = {name.split(".")[1] for used in own for name in used}
    assert parts - {folder} <= MAY_IMPORT[folder]


def test_no_modules_import_each_other(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_no_folders_import_each_other(imports):
    folders = {}
    for user, used in imports.items():
        for ours, theirs in ((user.split("."), name.split(".")) for name in used):
            parting = [
                at + 1 for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b
            ]
            if parting:
                folders.setdefault((*ours[: parting[0]],), set()).add((*theirs[: parting[0]],))
    assert ("rowcast", "passes") in graphlib.TopologicalSorter(folders).static_order()


@pytest.mark.parametrize("folder", SHARED)
def test_shared_code_knows_no_target(root, folder):
    names = {name for kind in all_kinds() for name in kind.names()}
    names.remove("opencl")  # It is also a language that `--emit` takes.
    mnemonics = {name for name in OPCODES if re.match(r"v.*\.|dma\.", name)}
    packages = tuple(f"rowcast.targets.{kind.kind}" for kind in all_kinds())
    found = [
        f"{path.relative_to(root)}:{part.lineno}"
        for path in sorted((root / folder).rglob("*.py"))
        if path.name not in DSP_TOOLS
        for part in ast.walk(ast.parse(path.read_text()))
        if (isinstance(part, ast.Constant) and part.value in names | mnemonics)
        or (isinstance(part, ast.ImportFrom) and part.module.startswith(packages))
    ]
    assert found == []


@pytest.fixture(scope="module")
def setuptools_table(root):
    return tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]


def source_files(root, setuptools_table):
    """Each file under the installed folders, with the name of the package that it lies in."""
    for package, folder in setuptools_table["package-dir"].items():
        for path in (root / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                yield ".".join([package, *path.parent.relative_to(root / folder).parts]), path


def test_every_package_ships(root, setuptools_table):
    found = {name for name, path in source_files(root, setuptools_table) if path.suffix == ".py"}
    assert set(setuptools_table["packages"]) == found


def test_every_data_file_ships(root, setuptools_table):
    patterns = [pattern.removeprefix("**/") for pattern in setuptools_table["package-data"]["*"]]
    missed = [
        path
        for _, path in source_files(root, setuptools_table)
        if not any(path.match(pattern) for pattern in ["*.py", "README.md", *patterns])
    ]
    assert not missed
