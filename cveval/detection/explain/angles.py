"""Other readings of oriented boxes: what their angles may have been meant as."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from cveval.annotations.columns import Annotations
from cveval.annotations.quads import TURNS, mirrored, with_angles
from cveval.annotations.selection import Sides

_SIDES = ("the ground truth's", "the predictions'")


class AngleReading(NamedTuple):
    cause: str
    remedy: str
    sides: Sides


def angle_readings(sides: Sides, angles: tuple[str, str] | None) -> Iterator[AngleReading]:
    """Every other convention, the plainest first, of sides as their readers gave them.

    A sign that is wrong on both sides mirrors both alike. That moves a score too little, and in
    either direction, to be told by it.
    """
    gt, pred = sides
    if gt.quads is None or pred.quads is None:
        return
    if pred.angle is None:
        yield AngleReading(
            "the predictions turn the wrong way",
            "Their corners were probably made with the wrong sign of the angle. Negate it.",
            (gt, mirrored(pred)),
        )
    if angles is None:
        return

    def choices(side: Annotations, given: str) -> list[str]:
        others = [] if side.angle is None else [name for name in TURNS if name != given]
        return [given, *sorted(others, key=lambda name: TURNS[name] * TURNS[given] < 0)]

    for pair in list(product(*map(choices, sides, angles)))[1:]:
        open_sides = [at for at in (0, 1) if sides[at].angle is not None]
        changed = [at for at in open_sides if pair[at] != angles[at]]
        whose = " and ".join(f"{_SIDES[at]} angles are {pair[at]}" for at in changed)
        option = ",".join(dict.fromkeys(pair[at] for at in open_sides))
        gt, pred = (
            with_angles(one, pair[at]) if at in changed else one for at, one in enumerate(sides)
        )
        remedy = f"Set angles (--angles) to {option}."
        if len(changed) == 2:
            remedy += " No score tells the direction, so check that against the files' writer."
        yield AngleReading(whose, remedy, (gt, pred))
