"""Draw the README's chart: python -m benchmarks.chart FIGURES.json... docs/speed.svg"""

import sys

import matplotlib
from matplotlib.figure import Figure

from benchmarks.tables import PEERS, Race, best_peer, latest, load

WORKLOADS = {
    "bbox": "COCO boxes",
    "dense": "crowded boxes",
    "segm": "instance masks",
    "keypoints": "keypoints",
    "street": "large label images",
    "scenes": "small label images",
    "panoptic": "panoptic",
}


def draw(runs: list[dict[str, Race]]) -> Figure:
    axes = Figure(figsize=(7.5, 3.7), layout="constrained", facecolor="white").subplots()
    for place, name in enumerate(WORKLOADS):
        if not (race := latest(runs, name, "cveval", PEERS)):
            sys.exit(f"No file has figures of {name}. Run python -m benchmarks {name} --json FILE.")
        times = {entrant: row["process"] for entrant, row in race.items()}
        peer = best_peer(race, "process")
        for entrant, offset, colour in (("cveval", -0.19, "#2f6fde"), (peer, 0.19, "#a9b1bf")):
            bar = axes.barh(place + offset, times[entrant], height=0.36, color=colour)
            axes.bar_label(bar, [f"{entrant} {times[entrant]:.2f}"], padding=4, fontsize=8)
    axes.set_yticks(range(len(WORKLOADS)), WORKLOADS.values())
    axes.set_xlabel("seconds of a whole first process, beside the fastest Rust evaluator")
    axes.invert_yaxis()
    axes.margins(x=0.2, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return axes.figure


if __name__ == "__main__":
    *sources, target = sys.argv[1:]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cveval"}):
        figure = draw(load(sources))
        figure.savefig(target, metadata={"Date": None, "Creator": None})
