"""The times of all rounds, their ratios, and the tables and the JSON of them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from .method import Failure

WEFT = "Weft"


@dataclass
class Series:
    """One collective in one layout."""

    layout: str
    collective: str
    sizes: list[int]
    rounds: dict[str, list[list[float]]] = field(default_factory=dict)  # microseconds, by library, round and size

    @property
    def peers(self) -> list[str]:
        return [library for library in self.rounds if library != WEFT]

    def times(self, library: str) -> list[float]:
        return [median(of_size) for of_size in zip(*self.rounds[library], strict=True)]

    def ratios(self, *peers: str) -> list[float]:
        """At each size, the time of the fastest of these peers over Weft's."""
        return [min(theirs) / ours for ours, *theirs in zip(*map(self.times, (WEFT, *peers)), strict=True)]


@dataclass
class Results:
    machine: str
    memory: str
    versions: dict[str, str]
    series: list[Series]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format": 1, **asdict(self)}) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            saved = json.loads(path.read_text())
            series = [Series(**each) for each in saved["series"]]
            return Results(saved["machine"], saved["memory"], saved["versions"], series)
        except (ValueError, KeyError, TypeError):
            raise Failure(f"{path} is not a file that bench/compare has written") from None

    def by_layout(self) -> dict[str, list[Series]]:
        layouts: dict[str, list[Series]] = {}
        for series in self.series:
            layouts.setdefault(series.layout, []).append(series)
        return layouts

    def conditions(self) -> str:
        rounds = min(len(series.rounds[WEFT]) for series in self.series)
        return f"float32 in {self.memory}, median of {rounds} round{'s' * (rounds > 1)}, on {self.machine}"


def size_text(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size:,} B"


def collective_text(collective: str) -> str:
    return collective.replace("_in_place", " in place")


def table(rows: list[list[str]]) -> str:
    """In Markdown, and aligned for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"
        for row in (rows[0], rule, *rows[1:])
    )


def series_table(series: Series) -> str:
    columns = [["Size", *map(size_text, series.sizes)]]
    for library in series.rounds:
        times = (f"{time:,.{2 if time < 10 else 1 if time < 100 else 0}f}" for time in series.times(library))
        columns.append([f"{library}, µs", *times])
    if series.peers:
        columns.append(["Ratio", *(f"{ratio:.2f}" for ratio in series.ratios(*series.peers))])
    rows = [list(row) for row in zip(*columns, strict=True)]
    return f"{series.layout}: {collective_text(series.collective)}\n\n{table(rows)}"


def summary_cell(series: Series) -> str:
    if not series.peers:
        return "no peer"
    ratios = series.ratios(*series.peers)
    return f"{geometric_mean(ratios):.2f} ({min(ratios):.2f})"


def report(results: Results) -> str:
    layouts = results.by_layout()
    heading = ["Layout", *(collective_text(series.collective) for series in next(iter(layouts.values())))]
    return "\n\n".join(
        [
            *map(series_table, results.series),
            "The fastest peer's time over Weft's: the geometric mean over sizes, and in brackets the worst size.",
            table([heading, *([layout, *map(summary_cell, row)] for layout, row in layouts.items())]),
            ", ".join(f"{name} {version}" for name, version in results.versions.items())
            + f".\n{results.conditions()}.",
        ]
    )
