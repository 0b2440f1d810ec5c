"""The ratios as an SVG chart: a bar for each median, and a line for its spread."""

import statistics
from xml.sax.saxutils import escape

from method import Comparison

LABELS, UNIT, ROW, TOP = 160, 400, 22, 30

# Longer bars and lines are cut off.
LARGEST = 1.25


def _x(ratio: float) -> str:
    return f"{LABELS + UNIT * min(ratio, LARGEST):.1f}"


def _row(y: int, label: str, ratios: list[float], peer: str, colour: str) -> str:
    median = statistics.median(ratios)
    return (
        f'<text x="{LABELS - 8}" y="{y + 4}" text-anchor="end">{escape(label)}</text>'
        f'<path d="M{LABELS} {y}H{_x(median)}" stroke="{colour}" stroke-width="{ROW - 6}"/>'
        f'<path d="M{_x(min(ratios))} {y}H{_x(max(ratios))}" stroke="black"/>'
        f'<text x="{_x(LARGEST)}" dx="8" y="{y + 4}">{median:.2g} of {escape(peer)}</text>'
    )


def chart(comparisons: list[Comparison]) -> str:
    sides = [(each, reel) for each in comparisons for reel in each.reel]
    height = TOP + ROW * len(sides) + ROW // 2
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="{height}" style="font:13px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_x(1)}" y="18" text-anchor="middle">the peer\'s time</text>',
        f'<path d="M{_x(1)} {TOP - 6}V{height}" stroke="grey" stroke-dasharray="4"/>',
    ]
    for number, (each, reel) in enumerate(sides):
        mode, colour = ("eager", "lightsteelblue") if reel.eager else ("traced", "steelblue")
        y = TOP + ROW * number + ROW // 2
        lines.append(_row(y, f"{each.workload}, {mode}", each.ratios(reel), each.rival(reel).name, colour))
    return "\n".join([*lines, "</svg>\n"])
