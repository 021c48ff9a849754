"""Pins what programs and stored results rely on.

`python -m tests.test_surface` rewrites the list of names after an addition. Its diff must add
lines only. Samples of result JSON are written once, and never replaced.
"""

import inspect
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click
import pytest

import cveval
import cveval.compat
from cveval.cli.commands import COMMANDS
from cveval.results.result import JSON_FORMAT, Result
from tests.stored.holds import assert_holds

STORED = Path(__file__).parent / "stored"
COCO = "coco/gt.json coco/pred.json"
RUNS = {
    "detect": f"detect {COCO} --classes dog --interval --resamples 40",
    "voc": "detect voc/Annotations voc/results",
    "explain": f"explain {COCO} --classes dog",
    "compare": f"compare {COCO} coco/pred_b.json --classes dog --resamples 40",
    "masks": "masks scans/gt scans/pred --surface --boundary",
    "instances": "masks cells/gt cells/pred --instances",
    "soft": "masks saliency/gt saliency/pred --soft",
    "panoptic": "panoptic panoptic/gt.json panoptic/pred.json",
    "classify": "classify classification/labels.csv classification/scores.csv",
    "track": "track tracks/gt tracks/pred",
    "vos": "vos video_masks/gt video_masks/pred",
    "regress": "regress regression/depth.npy regression/depth_pred.npy",
    "restore": "restore restoration/gt restoration/pred --all-conventions",
    "generation": "generation features/real.npy features/fake.npy --subset-size 20",
}
# Lines of the release that a wider signature still honours: `pred` has gained a default, and
# another keyword has moved `**options`, whose place no caller can see.
WIDENED = {
    "cveval.explain(pred) 1": "cveval.explain(pred=None) 1",
    "cveval.explain(**options) 10": "cveval.explain(**options) 12",
}


def parameters(name, function):
    """A line for each, with its place if it has one."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
        yield f"{name}({parameter.replace(annotation=parameter.empty)}) {where}"


def members(name, value, is_made_by_users=True):
    yield name
    if inspect.isclass(value) and issubclass(value, BaseException):
        return
    if callable(value) and is_made_by_users:
        yield from parameters(name, value)
    if inspect.isclass(value):
        for member in {*dir(value), *getattr(value, "__dataclass_fields__", ())}:
            if not member.startswith("_"):
                yield from members(f"{name}.{member}", getattr(value, member, None))


def subclasses(kind):
    ours = [child for child in kind.__subclasses__() if child.__module__.startswith("cveval.")]
    return [kind, *(one for child in ours for one in subclasses(child))]


def surface():
    lines = [f"cveval.compat.{name}" for name in cveval.compat.__all__]
    for name in cveval.__all__:
        lines += members(f"cveval.{name}", getattr(cveval, name))
    # A subclass is listed only once its module is imported, which must not rest on other tests.
    for path in Path(cveval.__path__[0]).rglob("*.py"):
        if re.search(r"^class \w+\(\w*Result\)", path.read_text("utf-8"), re.MULTILINE):
            import_module(
                ".".join(["cveval", *path.with_suffix("").relative_to(cveval.__path__[0]).parts])
            )
    inherited = {line.removeprefix("Result") for line in members("Result", Result, False)}
    for kind in subclasses(Result):
        own = members(kind.__name__, kind, is_made_by_users=False)
        lines += (n for n in own if kind is Result or n[len(kind.__name__) :] not in inherited)
    for name in COMMANDS:
        for flag in COMMANDS[name].get_params(click.Context(COMMANDS[name])):
            if "--help" in flag.opts:
                continue
            choices = getattr(flag.type, "choices", [""])
            lines += (f"$ cveval {name} {flag.opts[0]} {choice}".rstrip() for choice in choices)
    lines += [old for old, new in WIDENED.items() if new in lines]
    return sorted(set(lines))


def test_the_public_names_are_those_that_are_pinned():
    assert surface() == (STORED / "surface.txt").read_text().splitlines()


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in STORED.parents[1].glob("docs/*.md"))
    flags = {line.split()[3] for line in surface() if line.startswith("$") and " --" in line}
    assert [name for name in [*cveval.__all__, *sorted(flags)] if name not in manual] == []


@pytest.mark.parametrize("name", RUNS)
def test_result_json_holds_all_that_its_sample_does(name, cli, datasets, monkeypatch):
    monkeypatch.chdir(datasets)
    stored = json.loads((STORED / "results" / f"{name}-v{JSON_FORMAT}.json").read_text())
    now = cli(*RUNS[name].split(), "--json", "-").json
    if "intervals" in stored:
        # The samples' percentile intervals were biased, so only the form of their ends is held.
        for intervals in (now["intervals"], stored["intervals"]):
            for row in (intervals["summary"], *intervals["per_class"].values()):
                row.update({metric: len(ends) for metric, ends in row.items()})
    assert_holds(now, stored, name)


if __name__ == "__main__":
    (STORED / "surface.txt").write_text("\n".join(surface()) + "\n")
    for name, words in RUNS.items():
        if not (path := STORED / "results" / f"{name}-v{JSON_FORMAT}.json").exists():
            command = [sys.executable, "-m", "cveval", *words.split(), "--json", "-"]
            output = subprocess.check_output(command, cwd=STORED.parents[1] / "datasets")
            path.write_text(json.dumps(json.loads(output)) + "\n")
