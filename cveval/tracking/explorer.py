"""The tracks, switches, fragmentations and boxes of a tracker, as the report lists them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Coded, Column, Explorer, Items, Link
from cveval.drawing.pictures import MISSED, RIGHT, WRONG, Mark, Picture
from cveval.tracking.pictures import Listed, draw_sequence
from cveval.tracking.traces import Trace

_ML, _PT, _MT = range(3)
_COVERAGE = {
    "ML": Mark("mostly lost: under 20%", WRONG),
    "PT": Mark("partly tracked", MISSED),
    "MT": Mark("mostly tracked: over 80%", RIGHT),
}
_OUTCOMES = {
    "FN": Mark("missed", MISSED),
    "FP": Mark("false", WRONG),
    "TP": Mark("matched", RIGHT),
}
_COUNTS = {
    "Frag": Link(items="fragmentation"),
    **{name: Link({"coverage": name}) for name in _COVERAGE},
    **{name: Link({"outcome": name}) for name in _OUTCOMES},
}
_NOTE = (
    'These are the matches of MOTA, at IoU 0.5. A "track" is one of the ground truth, and an "id" '
    "one of the tracker."
)
_PICTURES = 24


def with_tracks(
    explorer: Explorer, switches: Sequence[tuple[Any, ...]], traces: Sequence[Trace] | None
) -> Explorer:
    """`switches` has the rows of the result's table. A result that was stored may lack traces."""
    units = {name: at for at, name in enumerate(explorer.names)}
    explorer = explorer._replace(
        items=[_switch_items(switches, units)], note=_NOTE, counts={"IDSW": Link(items="switch")}
    )
    if not traces:
        return explorer
    tables = [
        _joined(traces, units, noun, columns_of)
        for noun, columns_of in (("track", _tracks), ("fragmentation", _gaps), ("box", _spans))
    ]
    tracks, gaps, boxes = (items for items, _ in tables)
    tracks = _with_rank(tracks)
    boxes = boxes._replace(
        sort="-length",
        errors=np.asarray(boxes.columns["outcome"]) != "TP",
        bars=("outcome",),
        marks=_OUTCOMES,
        hidden=("length",),
        amounts=np.asarray(boxes.columns["length"]),
    )
    rows = {(*row[:3], str(row[3])): at for at, row in enumerate(switches)}
    listed: list[list[Listed]] = [[] for _ in units]
    for trace, first_track, first_span in zip(traces, tables[0][1], tables[2][1], strict=True):
        listed[units[trace.sequence]].append(Listed(trace, first_track, first_span, rows))
    ranks, drawn = np.asarray(tracks.columns["rank"]), min(_PICTURES, len(units))

    def draw(unit: int, photographs: Photographs) -> list[Picture]:
        return draw_sequence(listed[unit], ranks, photographs, drawn)

    return explorer._replace(
        items=[tracks, *explorer.items, gaps._replace(sort="-frames lost"), boxes],
        draw=draw,
        drawn=_PICTURES,
        counts={**explorer.counts, **_COUNTS},
    )


def with_groups(explorer: Explorer, groups: Mapping[str, Sequence[str]]) -> Explorer:
    """Add a filter for the groups of classes. They do not overlap, but for "all"."""
    group_of = {name: group for group in groups if group != "all" for name in groups[group]}
    if not group_of:
        return explorer

    def grouped(items: Items) -> Items:
        own = items.columns["class"]
        names, codes = own if isinstance(own, Coded) else (list(map(str, own)), slice(None))
        shown = [*dict.fromkeys(group_of.values())]
        indices = np.array([shown.index(group_of[name]) for name in names], np.int64)
        return items._replace(columns={**items.columns, "group": Coded(shown, indices[codes])})

    links = {**explorer.links, ("group", "all"): Link()}
    return explorer._replace(items=list(map(grouped, explorer.items)), links=links)


def _switch_items(switches: Sequence[tuple[Any, ...]], units: dict[str, int]) -> Items:
    sequence, label, frame, track, old, new = ([row[at] for row in switches] for at in range(6))
    keys = list(zip(sequence, label, track, strict=True))
    counts = Counter(keys)
    columns: dict[str, Column] = {
        "track": track,
        "from id": old,
        "to id": new,
        "frame": np.array(frame),
        "class": label,
        "track's IDSW": np.array([counts[key] for key in keys], np.int64),
    }
    unit = np.array([units[name] for name in sequence], np.int64)
    return Items("switch", unit, columns, sort="-track's IDSW")


def _joined(
    traces: Sequence[Trace],
    units: dict[str, int],
    noun: str,
    columns_of: Callable[[Trace], dict[str, Array]],
) -> tuple[Items, list[int]]:
    """Make one table of all traces, and give the first row of each."""
    parts = list(map(columns_of, traces))
    sizes = np.array([len(part["track"]) for part in parts])
    labels, codes = np.unique([trace.label for trace in traces], return_inverse=True)
    columns: dict[str, Column] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    columns["class"] = Coded(labels.tolist(), codes.repeat(sizes))
    unit = np.repeat([units[trace.sequence] for trace in traces], sizes)
    return Items(noun, unit, columns), (sizes.cumsum() - sizes).tolist()


def _ids(ids: list[str], indices: Array) -> Array:
    return np.array([*ids, ""], object)[indices]


def _tracks(trace: Trace) -> dict[str, Array]:
    spans, count = trace.spans, len(trace.gt_ids)
    boxes, missed, switches = spans.of_tracks(count)
    own, gt = np.flatnonzero(boxes), spans.gt[spans.gt >= 0]
    share = (boxes - missed)[own] / boxes[own]
    return {
        "track": _ids(trace.gt_ids, own),
        "IDSW": switches[own],
        "tracked": share,
        "FN": missed[own],
        "Frag": np.bincount(trace.gaps[:, 0], minlength=count)[own],
        "first frame": spans.first[gt.searchsorted(own)],
        "last frame": spans.last[gt.searchsorted(own, "right") - 1],
        "coverage": np.select([share < 0.2, share > 0.8], [_ML, _MT], _PT),
    }


def _with_rank(tracks: Items) -> Items:
    """Put the tracks with the most switches first, and then those with the most missed boxes."""
    switches, missed, coverage = (np.asarray(tracks.columns[k]) for k in ("IDSW", "FN", "coverage"))
    return tracks._replace(
        columns={
            **tracks.columns,
            "coverage": Coded(list(_COVERAGE), coverage),
            "rank": np.lexsort((-missed, -switches)).argsort(),
        },
        sort="rank",
        errors=(switches > 0) | (coverage != _MT),
        bars=("coverage",),
        marks=_COVERAGE,
        hidden=("rank",),
    )


def _gaps(trace: Trace) -> dict[str, Array]:
    track, lost, found = trace.gaps.T
    return {
        "track": _ids(trace.gt_ids, track),
        "last matched": lost,
        "matched again": found,
        "frames lost": found - lost - 1,
    }


def _spans(trace: Trace) -> dict[str, Array]:
    gt, pred, first, last, boxes = trace.spans
    return {
        "outcome": np.select([pred < 0, gt < 0], ["FN", "FP"], "TP"),
        "track": _ids(trace.gt_ids, gt),
        "id": _ids(trace.pred_ids, pred),
        "first frame": first,
        "last frame": last,
        "length": boxes,
    }
