"""KITTI's precision curves, by matching afresh at every threshold."""

import math

import numpy as np

NEIGHBOURS = {"Car": "Van", "Pedestrian": "Person_sitting"}


def _corners(box):
    _, width, length, x, _, z, turn = box[7:14]
    ahead, aside = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
    signs = (1, 1), (-1, 1), (-1, -1), (1, -1)
    return [(x, z) + a * length / 2 * ahead + b * width / 2 * aside for a, b in signs]


def _cross(a, b):
    return a[0] * b[1] - a[1] * b[0]


def _shared_area(first, second):
    """The area of the corners within the other box and the crossings of edges, sorted by angle."""
    edges = [[(p, q - p) for p, q in zip(c, c[1:] + c[:1], strict=True)] for c in (first, second)]
    points = [*first, *second]
    for p, r in edges[0]:
        points += [p + r * _cross(q - p, s) / _cross(r, s) for q, s in edges[1] if _cross(r, s)]
    points = [u for u in points if all(_cross(r, u - p) > -1e-12 for p, r in edges[0] + edges[1])]
    if len(points) < 3:
        return 0.0
    points = sorted(points - np.mean(points, 0), key=lambda u: math.atan2(u[1], u[0]))
    return sum(map(_cross, points, points[1:] + points[:1])) / 2


def overlaps(pred, gt):
    """The IoU in 2D, from above and in 3D, and the share of `pred` that `gt` covers in 2D."""
    sides = np.minimum(pred[5:7], gt[5:7]) - np.maximum(pred[3:5], gt[3:5])
    flat, own, other = (
        np.prod(np.maximum(s, 0)) for s in (sides, pred[5:7] - pred[3:5], gt[5:7] - gt[3:5])
    )
    is_near = gt[7] > 0 and math.dist(pred[10:13], gt[10:13]) < 6
    area = _shared_area(_corners(pred), _corners(gt)) if is_near else 0.0
    volume = area * max(0, min(pred[11], gt[11]) - max(pred[11] - pred[7], gt[11] - gt[7]))
    return (
        flat / (own + other - flat),
        area / (pred[8] * pred[9] + gt[8] * gt[9] - area),
        volume / (np.prod(pred[7:10]) + np.prod(gt[7:10]) - volume),
        flat / own,
    )


def curves(frames, name, limit):
    """Shape (12, 41), from (truths, detections) for each frame: lists of a type and the numbers."""
    tables = [[[overlaps(d, g) for _, d in pred] for _, g in gt] for gt, pred in frames]
    out = np.zeros((12, 41))
    for kind, level in np.ndindex(3, 3):
        least = (40, 25, 25)[level]

        def judge(threshold, kind=kind, level=level, least=least):
            scores, truths, false, agreement = [], 0, 0, 0.0
            for (gt, pred), table in zip(frames, tables, strict=True):
                short = [d[6] - d[4] < least for _, d in pred]
                if threshold is None:
                    free = [at for at, (own, _) in enumerate(pred) if own == name or short[at]]
                else:
                    free = [
                        at
                        for at, (own, d) in enumerate(pred)
                        if own == name and d[14] >= threshold and not short[at]
                    ]
                for (own, g), row in zip(gt, table, strict=True):
                    counts = own == name and g[6] - g[4] > least and g[1] <= level
                    counts = counts and g[0] <= (0.15, 0.3, 0.5)[level]
                    truths += counts
                    near = [at for at in free if row[at][kind] > limit]
                    if own in (name, NEIGHBOURS.get(name)) and near:
                        keys = [
                            pred[at][1][14] if threshold is None else row[at][kind] for at in near
                        ]
                        free.remove(best := near[np.argmax(keys)])
                        if counts and not short[best]:
                            scores.append(pred[best][1][14])
                            agreement += (1 + math.cos(g[2] - pred[best][1][2])) / 2
                regions = [
                    row for (own, _), row in zip(gt, table, strict=True) if own == "DontCare"
                ]
                false += sum(kind > 0 or all(row[at][3] <= limit for row in regions) for at in free)
            return scores, truths, false, agreement

        scores, truths, *_ = judge(None)
        recall, sample = 0.0, 0
        for at, score in enumerate(sorted(scores, reverse=True)):
            if at + 1 == len(scores) or (at + 2) / truths - recall >= recall - (at + 1) / truths:
                hits, _, false, agreement = judge(score)
                judged = len(hits) + false or math.nan
                out[3 * kind + level, sample] = len(hits) / judged
                if kind == 0:
                    out[9 + level, sample] = agreement / judged
                recall, sample = recall + 1 / 40, sample + 1
    return np.array([[max(curve[at:]) for at in range(41)] for curve in out.tolist()])
