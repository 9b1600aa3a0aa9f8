"""Draws the README's chart from the first table of docs/benchmarks.md."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
_LEFT, _WIDTH, _ROW = 470, 300, 22


def chart():
    table = (DOCS / "benchmarks.md").read_text().split("\n## ")[1]
    rows = [
        (f"{work}: {peer}", float(ratio))
        for work, peer, ratio in re.findall(r"(?m)^\| (.+?) \| (.+?) \| ([\d.]+)x \|", table)
    ]
    scale, bottom = _WIDTH / max(ratio for _, ratio in rows), _ROW * len(rows) + 36
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_LEFT + _WIDTH + 60} {bottom + 8}"',
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_LEFT}" y="20" font-weight="bold">The peer\'s time over lakestow\'s; the line is 1x</text>',
    ]
    for number, (label, ratio) in enumerate(rows):
        top, colour = 36 + number * _ROW, "#2a6fb0" if ratio >= 1 else "#c8682c"
        parts += [
            f'<text x="{_LEFT - 8}" y="{top + 12}" text-anchor="end">{escape(label.replace("`", ""))}</text>',
            f'<rect x="{_LEFT}" y="{top}" width="{ratio * scale:.0f}" height="15" fill="{colour}"/>',
            f'<text x="{_LEFT + max(ratio, 1) * scale + 6:.0f}" y="{top + 12}">{ratio:g}x</text>',
        ]
    return "\n".join([*parts, f'<path d="M{_LEFT + scale:.0f} 30V{bottom}" stroke="black"/>', "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart())
