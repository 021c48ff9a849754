"""`cveval compare`."""

import os
import warnings
from itertools import islice
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from cveval.cli import detect, masks
from cveval.cli.options import given
from cveval.cli.progress import progress_bar
from cveval.cli.scoring import RESAMPLING, resampling_options, scoring
from cveval.errors import InputError, InputWarning, warn

if TYPE_CHECKING:
    from cveval.result import Result

_TASKS: dict[str, Any] = {"detect": detect.command, "masks": masks.command}
_MASK_ENDINGS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg", ".webp", ".pgm")
_OTHER_MASK_ENDINGS = (".npy", ".npz", ".nii", ".nii.gz")
_FILES_SEEN = 200


@click.command("compare")
@click.argument("gt")
@click.argument("pred_a")
@click.argument("pred_b")
@click.argument("pred_c", nargs=-1)
@click.option("--task", type=click.Choice(list(_TASKS)), help="Default: masks for label images.")
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit with 1 if B is worse: by the whole interval of the change in the headline.",
)
@resampling_options
@scoring
def command(
    gt: str, pred_a: str, pred_b: str, pred_c: tuple[str, ...], task: str | None, **options: Any
) -> "Result":
    """Say whether model B is better than model A, or rank several models.

    Gives B minus A, overall and for each class, with intervals from a paired bootstrap over the
    images. More models give one ranked table, of each against the first. The inputs and the other
    flags are those of `detect`, or of `masks`. The gates look at every model but the first.
    """
    from cveval.analysis.bootstrap import Resampling
    from cveval.analysis.comparison import compare
    from cveval.annotations.columns import distinct_names

    plan = given({key: options.pop(key) for key in RESAMPLING})
    Resampling(**plan)
    if os.path.exists(gt) and not (os.path.isfile(gt) or os.path.isdir(gt)):
        raise InputError(
            f"{gt}: compare reads the ground truth for each model. Give a file, not a pipe."
        )
    preds = pred_a, pred_b, *pred_c
    task = task or ("masks" if all(map(_holds_masks, (gt, *preds))) else "detect")
    own = _options_of(task, options)
    score = _TASKS[task].callback.__wrapped__
    # What is odd about the ground truth would be said for each model.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        results = [score(gt=gt, pred=pred, **own) for pred in preds]
    warn(dict.fromkeys(text for result in results for text in result.warnings))
    with progress_bar("Resampling") as progress:
        names = distinct_names(preds, range(1, len(preds) + 1))
        return compare(*results, names=names, threads=options["threads"], progress=progress, **plan)


def _options_of(task: str, options: dict[str, object]) -> dict[str, object]:
    """Those that the task's own command takes. Giving another is an error."""
    context, known = click.get_current_context(), {param.name for param in _TASKS[task].params}
    for name in options.keys() - known:
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(
                f"--{name.replace('_', '-')} is not a flag of {task}, which is the task here. "
                "If that is the wrong task, set it with --task."
            )
    return {name: value for name, value in options.items() if name in known}


def _holds_masks(path: str) -> bool:
    """Whether most files there are images: a detection set has a text file beside each."""
    inside = (name for _, _, names in os.walk(path) for name in names if name[0] != ".")
    names = list(islice(inside, _FILES_SEEN)) if os.path.isdir(path) else [path]
    images = sum(name.lower().endswith(_MASK_ENDINGS + _OTHER_MASK_ENDINGS) for name in names)
    return images > len(names) / 2 or not os.path.exists(path)


def _borrow_options() -> None:
    """Take the reading and scoring flags of both tasks, as their own commands declare them."""
    taken = {param.name for param in command.params} | {
        "interval",
        "by",
        "photographs",
        "instances",
    }
    for scorer in _TASKS.values():
        for param in scorer.params:
            if isinstance(param, click.Option) and param.name not in taken:
                taken.add(param.name)
                command.params.append(param)


_borrow_options()
