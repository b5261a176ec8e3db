import pytest

from rowcast.frontends.catalogue import CATALOGUES


@pytest.mark.parametrize("name", CATALOGUES)
def test_the_page_is_current(assert_current, name):
    assert_current(f"docs/reference/{name}-operators.md", CATALOGUES[name].page())
