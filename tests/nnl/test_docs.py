"""The examples in the manual work, and its list of blocks is that of the library."""

import re

from rowcast.frontends.nnl.importer import LIBRARY
from rowcast.reports.table import markdown_table
from tests.nnl.support import imported


def examples(root, language):
    return re.findall(f"```{language}\n(.*?)```", (root / "docs/nnl.md").read_text(), re.DOTALL)


def test_every_example_imports(root):
    programs = examples(root, "nnl")
    assert len(programs) >= 7
    for text in programs:
        imported(text)


def test_the_python_example_runs(root):
    (script,) = examples(root, "python")
    exec(script, {})


def test_the_list_of_blocks_is_current(root, assert_current):
    blocks = re.findall(r"((?:^# .*\n)+)block (.*) \{", LIBRARY.read_text(), re.MULTILINE)
    rows = [(f"`{head}`", " ".join(comment.replace("#", "").split())) for comment, head in blocks]
    table = markdown_table(("block", ""), rows)
    before, _, after = re.split("<!-- /?blocks -->", (root / "docs/nnl-reference.md").read_text())
    assert_current(
        "docs/nnl-reference.md", f"{before}<!-- blocks -->\n{table}\n<!-- /blocks -->{after}"
    )
