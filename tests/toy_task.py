"""A whole task in one file: words read off images, with a text file of lines for each side.

`registered` enters it in the tables. It must then have every shared feature.
"""

import contextlib
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np

from cveval.base.metrics import MISTAKES, SCORE
from cveval.base.ratios import mean_of_defined
from cveval.cli.commands import COMMANDS
from cveval.cli.scoring import scoring
from cveval.results.result import Result
from cveval.running.runner import Runner
from cveval.running.task import Paired, Task, Unit
from cveval.running.tasks import TASKS


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReadingResult(Result):
    task = "read"
    _METRICS = {"accuracy": SCORE, "misread": MISTAKES}  # noqa: RUF012


class Reading(NamedTuple):
    word: str
    is_right: bool
    digest: int


@dataclass(frozen=True)
class ReadingTask(Task):
    ignore_case: bool = False

    def pair(self, gt, pred, threads):
        sides = [s if isinstance(s, list) else Path(s).read_text().split() for s in (gt, pred)]
        pairs = enumerate(zip(*sides, strict=True))
        return Paired([Unit(str(at), [true], [read]) for at, (true, read) in pairs])

    def measure(self, unit, threads, stop):
        true, read = (side[0].lower() if self.ignore_case else side[0] for side in unit[1:])
        return Reading(true, true == read, 1 + zlib.crc32(true.encode()))

    def score(self, units, parts):
        words, right = (
            np.array([p.word for p in parts]),
            np.array([p.is_right for p in parts], float),
        )
        return ReadingResult(
            summary={"accuracy": mean_of_defined(right), "misread": int((1 - right).sum())},
            per_class={
                w: {"accuracy": right[words == w].mean()} for w in sorted({*words.tolist()})
            },
            settings={"ignore_case": self.ignore_case},
        )


@click.command("read")
@click.argument("gt")
@click.argument("pred")
@click.option("--ignore-case", is_flag=True)
@scoring
def command(gt, pred, executor, progress, threads=None, **options):
    return Runner.of(threads, executor, progress).evaluate(ReadingTask(**options), gt, pred)


@contextlib.contextmanager
def registered():
    with patch.dict(TASKS._entries, read=ReadingTask), patch.dict(COMMANDS._entries, read=command):
        yield
