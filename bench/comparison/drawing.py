"""The results as an SVG: a panel for each layout and collective, with each peer's time over Weft's."""

import math
from dataclasses import dataclass
from html import escape
from statistics import geometric_mean

from .results import WEFT, Results, Series, collective_text, size_text

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by colour-blind eyes too
INK, FAINT, GRID, BEHIND = "#1f2328", "#59636e", "#dde1e6", "#fbeeee"
LEFT, TOP, WIDTH, HEIGHT, GAP, ROW, LEAST_PAGE = 56, 92, 160, 140, 18, 222, 760


@dataclass(frozen=True)
class Scale:
    """Logarithmic, from values to pixels."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low) if self.high > self.low else 0.5
        return round(self.start + share * (self.end - self.start), 1)


def text(x: float, y: float, words: str, size: int = 12, color: str = INK, anchor: str = "start") -> str:
    weight = ' font-weight="600"' if size > 12 else ""
    return (
        f'<text x="{x}" y="{y}" font-size="{size}" fill="{color}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'
    )


def line(points: list[tuple[float, float]], color: str, width: float = 1) -> str:
    path = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{color}" stroke-width="{width}"/>'


def ratio_ticks(row: list[Series]) -> list[float]:
    """Powers of 2, or of 4 or more where those would be too many, around 1 and all of the row's ratios."""
    ratios = [0.5, 2, *(ratio for series in row for peer in series.peers for ratio in series.ratios(peer))]
    low, high = math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios)))
    step = math.ceil((high - low) / 7)
    return [2.0 ** (step * i) for i in range(math.floor(low / step), math.ceil(high / step) + 1)]


def size_axis(sizes: list[int], x: Scale, bottom: float) -> list[str]:
    """The ends, and the middle if there is room for it."""
    middle = sizes[len(sizes) // 2]
    labels = [(sizes[0], "start" if len(sizes) > 1 else "middle")]
    labels += [(sizes[-1], "end")] * (len(sizes) > 1)
    labels += [(middle, "middle")] * (x.start + 50 < x(middle) < x.end - 55)
    marks = [line([(x(size), bottom), (x(size), bottom + 4)], FAINT) for size, _ in labels]
    return marks + [text(x(size), bottom + 16, size_text(size), 10, FAINT, anchor) for size, anchor in labels]


def panel(series: Series, left: float, y: Scale, ticks: list[float], colors: dict[str, str]) -> list[str]:
    x = Scale(series.sizes[0], series.sizes[-1], left + 4, left + WIDTH - 4)
    parts = [f'<rect x="{left}" y="{y(1)}" width="{WIDTH}" height="{y.start - y(1):.1f}" fill="{BEHIND}"/>']
    parts += [line([(left, y(tick)), (left + WIDTH, y(tick))], INK if tick == 1 else GRID) for tick in ticks]
    parts += size_axis(series.sizes, x, y.start)
    parts.append(text(left, y.end - 8, collective_text(series.collective)))
    for peer in series.peers:
        points = [(x(size), y(ratio)) for size, ratio in zip(series.sizes, series.ratios(peer), strict=True)]
        parts.append(line(points, colors[peer], 2))
        parts += [f'<circle cx="{at}" cy="{height}" r="2.5" fill="{colors[peer]}"/>' for at, height in points]
    if series.peers:
        mean = geometric_mean(series.ratios(*series.peers))
        parts.append(text(left + WIDTH, y.end - 8, f"{mean:.2f}", 13, anchor="end"))
    return parts


def layout_row(title: str, row: list[Series], top: float, colors: dict[str, str]) -> list[str]:
    ticks = ratio_ticks(row)
    y = Scale(ticks[0], ticks[-1], top + 40 + HEIGHT, top + 40)
    parts = [text(16, top + 10, title, 13)]
    parts += [text(LEFT - 6, y(tick) + 3, f"{tick:g}×", 10, FAINT, "end") for tick in ticks]
    for column, series in enumerate(row):
        parts += panel(series, LEFT + column * (WIDTH + GAP), y, ticks, colors)
    return parts


def legend(results: Results, colors: dict[str, str]) -> list[str]:
    parts, left = [], 16
    for peer, color in colors.items():
        label = f"{peer} {results.versions[peer]}"
        parts += [line([(left, 64), (left + 20, 64)], color, 3), text(left + 26, 68, label)]
        left += 44 + 7 * len(label)
    return parts


def draw(results: Results) -> str:
    layouts = results.by_layout()
    peers = [name for name in results.versions if name != WEFT]
    colors = {peer: COLORS[i % len(COLORS)] for i, peer in enumerate(peers)}
    width = max(LEAST_PAGE, LEFT + max(map(len, layouts.values())) * (WIDTH + GAP))
    height = TOP + ROW * len(layouts) + 18
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="Helvetica, Arial, sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, "Each library's time over Weft's", 16),
        text(
            16,
            45,
            "Above 1×, Weft is ahead. A panel's number is for the fastest peer, as a geometric mean over sizes.",
            color=FAINT,
        ),
        *legend(results, colors),
    ]
    for index, (title, row) in enumerate(layouts.items()):
        parts += layout_row(title, row, TOP + index * ROW, colors)
    return "\n".join([*parts, text(16, height - 12, results.conditions(), 11, FAINT), "</svg>\n"])
