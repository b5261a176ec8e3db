import re

from rowcast.dialects import dspk


def test_the_table_of_kernel_ops_is_current(root, assert_current):
    page = (root / "docs/lowering.md").read_text()
    table = re.compile(r"(?<=<!-- dspk -->\n).*(?=<!-- /dspk -->)", re.DOTALL)
    assert_current("docs/lowering.md", table.sub(dspk.render(), page))
