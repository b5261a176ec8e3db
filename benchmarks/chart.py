"""A bar chart of pairs, as SVG."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

COLOURS = ("#9aa3b1", "#3572c6")
WIDTH, LEFT, BAR_LENGTH, BAR_HEIGHT, ROW_HEIGHT, TOP = 720, 150, 420, 16, 48, 44


def bar_chart(pairs: Mapping[str, tuple[int, int]], legend: tuple[str, str]) -> str:
    """Each pair of cycle counts as two bars, the first of which is 100%."""
    height = TOP + ROW_HEIGHT * len(pairs)
    chart = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(WIDTH), height=str(height))
    chart.attrib |= {"font-family": "sans-serif", "font-size": "13"}

    def box(x: float, y: float, width: float, height: float, colour: str) -> None:
        place = {"x": x, "y": y, "width": width, "height": height}
        SubElement(chart, "rect", {key: f"{n:.0f}" for key, n in place.items()}, fill=colour)

    def label(x: float, y: float, text: str) -> None:
        SubElement(chart, "text", x=f"{x:.0f}", y=f"{y + 12:.0f}", fill="#1c2330").text = text

    box(0, 0, WIDTH, height, "white")
    for index, (name, colour) in enumerate(zip(legend, COLOURS, strict=True)):
        box(LEFT + 180 * index, 12, 14, 14, colour)
        label(LEFT + 180 * index + 20, 12, name)
    longest = max(max(pair) / pair[0] for pair in pairs.values())
    for row, (name, pair) in enumerate(pairs.items()):
        label(10, TOP + row * ROW_HEIGHT + BAR_HEIGHT / 2, name)
        for index, cycles in enumerate(pair):
            y = TOP + row * ROW_HEIGHT + index * (BAR_HEIGHT + 1)
            length = BAR_LENGTH * cycles / pair[0] / longest
            box(LEFT, y, length, BAR_HEIGHT, COLOURS[index])
            label(LEFT + length + 6, y, f"{cycles:,} cycles")
    indent(chart)
    return tostring(chart, encoding="unicode") + "\n"
