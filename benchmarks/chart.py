"""Draw the README's chart: python -m benchmarks.chart FIGURES.json docs/speed.svg"""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

WORKLOADS = {
    "bbox": "COCO boxes",
    "dense": "crowded boxes",
    "segm": "instance masks",
    "keypoints": "keypoints",
    "street": "large label images",
    "scenes": "small label images",
    "panoptic": "panoptic",
}
PEERS = ("hotcoco", "ultrafast", "vernier")


def draw(figures: dict) -> Figure:
    axes = Figure(figsize=(7.5, 3.7), layout="constrained", facecolor="white").subplots()
    for place, name in enumerate(WORKLOADS):
        times = {entrant: row["process"] for entrant, row in figures[name].items()}
        peer = min((entrant for entrant in PEERS if entrant in times), key=times.get)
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
    source, target = sys.argv[1:]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cveval"}):
        figure = draw(json.loads(Path(source).read_text()))
        figure.savefig(target, metadata={"Date": None, "Creator": None})
