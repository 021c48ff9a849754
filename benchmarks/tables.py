"""Print the tables of docs/performance.md: python -m benchmarks.tables FIGURES.json"""

import json
import sys
from pathlib import Path

from benchmarks.chart import PEERS

ENTRANTS = ("cveval", *PEERS)


def times(rows: dict, key: str) -> list[str]:
    """Each entrant's seconds, the fastest peer's over ours, and the drop-in's seconds."""
    ratio = min(rows[peer][key] for peer in PEERS if peer in rows) / rows["cveval"][key]
    cells = [f"{rows[name][key]:.2f}" if name in rows else "" for name in ENTRANTS]
    return [*cells, f"{ratio:.1f}", cell(rows, "cveval-compat", key, ".2f")]


def memory(rows: dict) -> list[str]:
    leanest = min((peer for peer in PEERS if peer in rows), key=lambda peer: rows[peer]["peak"])
    return [cell(rows, name, "peak", ",.0f") for name in ("cveval", leanest, "cveval-compat")]


def cell(rows: dict, entrant: str, key: str, style: str) -> str:
    return format(rows[entrant][key], style) if entrant in rows else ""


def table(header: list[str], lines: dict[str, list[str]]) -> str:
    rows = [["Workload", *header], ["---", *["--:"] * len(header)]]
    rows += [[f"`{name}`", *cells] for name, cells in lines.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    figures = json.loads(Path(sys.argv[1]).read_text())
    raced = {
        name: rows
        for name, rows in figures.items()
        if "cveval" in rows and "vernier" in rows and "hotcoco" in rows
    }
    header = [*ENTRANTS, "Fastest peer / cveval", "Drop-in"]
    print(table(header, {name: times(rows, "process") for name, rows in raced.items()}))
    warm = {
        name: [*times(rows, "warm"), cell(rows, "read-only", "warm", ".3f")]
        for name, rows in raced.items()
    }
    print(table([*header, "Reading the bytes"], warm))
    peaks = {name: memory(rows) for name, rows in raced.items()}
    print(table(["cveval", "Leanest peer", "Drop-in"], peaks))
