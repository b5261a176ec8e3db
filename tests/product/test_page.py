"""The HTML profile, used in headless Chromium."""

import html
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.screenshot import CHROMIUM, open_in_chromium
from tests.support.cli import run_rowcast


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def report(folder, awkward_model):
    outcome = run_rowcast("profile", awkward_model, "--json", "--html", folder / "page.html")
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)


@pytest.fixture(scope="module")
def seen(folder, report):
    """What visit.js saw as it clicked through the page."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    visit = Path(__file__).with_name("visit.js").read_text()
    page = (folder / "page.html").read_text()
    (folder / "visited.html").write_text(page.replace("<body>", f"<body><script>{visit}</script>"))
    document = open_in_chromium(folder / "visited.html", "--dump-dom")
    found = re.search(r'<output id="seen">(.*?)</output>', document, re.DOTALL)
    assert found
    seen = json.loads(html.unescape(found[1]))
    assert seen["errors"] == []
    return seen


def test_the_page_needs_nothing_else(folder, report):
    assert not re.search(
        r"\b(src|href)=|url\(|@import|https?://", (folder / "page.html").read_text()
    )


def test_names_stay_text(seen, report):
    assert seen["title"] == "model.onnx: rowcast profile"
    assert seen["names"] == [layer["name"] for layer in report["layers"]]


def test_layers_sort(seen, report):
    cycles = sorted(layer["cycles"] for layer in report["layers"])
    assert (seen["descending"], seen["ascending"]) == (cycles[::-1], cycles)


def test_rows_are_grouped_cut_and_filtered(seen, report):
    cycles, by_operator = {layer["name"]: layer["cycles"] for layer in report["layers"]}, Counter()
    for layer in report["layers"]:
        by_operator[layer["operator"] or "(other)"] += layer["cycles"]
    assert seen["grouped"] == by_operator
    assert list(seen["top"].values()) == [most := max(cycles.values()), report["cycles"] - most]
    assert seen["filtered"] == {name: n for name, n in cycles.items() if "=1+1" in name}


def test_the_lane_of_the_dma_is_as_full_as_it_is_busy(seen, report):
    assert seen["dmaShare"] == pytest.approx(
        report["total"]["dma_cycles"] / report["cycles"], abs=0.02
    )


def test_the_plots_are_drawn(seen):
    assert seen["circles"] == 3
    assert min(seen["painted"]) > 0.02


def test_a_chosen_layer_is_marked_everywhere(seen):
    assert seen["chosen"]["rows"] == seen["chosen"]["circles"] == 1
    assert seen["chosen"]["bundles"] > 0


def test_the_timeline_zooms(seen, report):
    start, end = seen["zoomed"]
    assert 0 < start < end < report["cycles"]
    assert seen["unzoomed"] == [0, report["cycles"]]


def test_the_passes_end_in_the_bundles(seen, report):
    assert seen["stages"][0] == "00-import"
    assert seen["changedLines"] > 0
    assert seen["bundleCycles"] == report["cycles"]


def test_differences_ignore_the_numbers_of_values(seen):
    assert seen["difference"] == ["  a", "- b", "  %2 = c", "+ d", "  a"]
