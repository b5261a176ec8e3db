"""The shape of the tree: imports run one way, and the wheel leaves nothing out."""

import ast
import tomllib

import pytest

MAY_IMPORT = {
    "support": set(),
    "intrinsics": {"support"},
    "dialects": {"support", "intrinsics"},
    "dsp_sim": {"support", "intrinsics"},
    "passes": {"support", "intrinsics", "dialects"},
}


def imported_parts(path):
    """The second word of each `rowcast...` name that a file imports, anywhere in it."""
    for statement in ast.walk(ast.parse(path.read_text())):
        names = []
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            names = [f"{statement.module}.{alias.name}" for alias in statement.names]
        for name in names:
            package, part, *_ = [*name.split("."), "rowcast"]
            if package == "rowcast":
                yield part


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(root, folder):
    wrong = [
        f"{path.relative_to(root)} imports rowcast.{part}"
        for path in sorted((root / folder).rglob("*.py"))
        for part in imported_parts(path)
        if part not in {folder, *MAY_IMPORT[folder]}
    ]
    assert not wrong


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
