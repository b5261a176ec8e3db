from rowcast.dialects import dspk

HEADING = """\
# The `dspk` dialect

<!-- Generated from the dialect's declarations; `make docs` rewrites it. -->

[Lowering](../lowering.md) explains how the passes use these ops.

"""


def test_the_table_of_kernel_ops_is_current(assert_current):
    assert_current("docs/reference/kernel-dialect.md", HEADING + dspk.render())
