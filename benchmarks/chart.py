"""The rates as a bar chart."""

from collections.abc import Mapping
from html import escape

LABELS, BARS, ROW = 250, 440, 24
_TEXT = 'font-family="system-ui, sans-serif" font-size="13" fill="#1a1f2c"'


def bar_chart(groups: Mapping[str, Mapping[str, float]]) -> str:
    """SVG, with one scale for all groups."""
    largest, parts, y = max(rate for rates in groups.values() for rate in rates.values()), [], 4
    for title, rates in groups.items():
        y += ROW
        parts.append(f'<text x="12" y="{y}" font-weight="600">{escape(title)}</text>')
        for label, rate in rates.items():
            y, width, colour = y + ROW, BARS * rate / largest, "#3b5bdb" if label.startswith("Wakeful") else "#97a0b3"
            parts += (
                f'<text x="{LABELS - 10}" y="{y}" text-anchor="end">{escape(label)}</text>',
                f'<rect x="{LABELS}" y="{y - 13}" width="{width:.1f}" height="17" rx="2" fill="{colour}"/>',
                f'<text x="{LABELS + width + 8:.1f}" y="{y}">{rate:,.0f}</text>',
            )
        y += ROW // 2
    size = f'width="{LABELS + BARS + 70}" height="{y + 6}"'
    return "\n".join(
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} {_TEXT}>',
            f'<rect {size} fill="#fff"/>',
            *parts,
            "</svg>\n",
        )
    )
