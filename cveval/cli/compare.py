"""`cveval compare`."""

import os
import warnings
from typing import TYPE_CHECKING, Any

import click

from cveval.cli.commands import COMMANDS
from cveval.cli.options import given, threads_option
from cveval.cli.progress import progress_bar
from cveval.cli.scoring import RESAMPLING, resampling_options, showing
from cveval.errors import InputError, InputWarning, warn
from cveval.running.tasks import TASKS

if TYPE_CHECKING:
    from cveval.results.result import Result

# The flags of a task's command that are about showing one result.
_OF_ONE_RESULT = {"interval", "by"}


class _Compare(click.Command):
    """Offers the flags of every task. They stay text until the task's own command reads them."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        which = click.Option(["--task"], type=click.Choice([*TASKS]), help="Default: recognised.")
        own = [which, *super().get_params(ctx)]
        taken, offered = {param.name for param in own} | _OF_ONE_RESULT, dict[str, Any]()
        for task in TASKS:
            for flag in COMMANDS[task].params:
                if isinstance(flag, click.Option) and flag.name not in taken:
                    offered.setdefault(str(flag.name), []).append(flag)
        return [*own, *(_as_text(flags) for flags in offered.values())]


def _as_text(flags: list[click.Option]) -> click.Option:
    """One flag for those that several tasks call by one name."""
    first, choices = flags[0], [getattr(flag.type, "choices", None) for flag in flags]
    if first.is_flag:
        return click.Option(first.opts, is_flag=True, default=None, help=first.help)
    if all(choices):
        names = dict.fromkeys(name for some in choices for name in some or ())
        return click.Option(first.opts, type=click.Choice([*names], False), help=first.help)
    return click.Option(
        first.opts, metavar=first.metavar or first.type.name.upper(), help=first.help
    )


@click.command("compare", cls=_Compare, epilog="gt.json old.json new.json --fail-on-regression")
@click.argument("gt")
@click.argument("pred_a")
@click.argument("pred_b")
@click.argument("pred_c", nargs=-1)
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit with 1 if B is worse: by the whole interval of the change in the headline.",
)
@resampling_options
@threads_option
@showing
def command(
    gt: str, pred_a: str, pred_b: str, pred_c: tuple[str, ...], task: str | None, **options: Any
) -> "Result":
    """Say whether model B is better than model A, or rank several models.

    Gives B minus A, overall and for each class, with intervals from a paired bootstrap over the
    images. More models give one ranked table, of each against the first. The inputs and the other
    flags are those of the task's own command. The gates look at every model but the first.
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
    name = task or next((n for n in TASKS if TASKS[n].recognise((gt, *preds))), next(iter(TASKS)))
    calls = [_call_of(name, gt, pred, options) for pred in preds]
    # What is odd about the ground truth would be said for each model.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        try:
            results = [vars(COMMANDS[name].callback)["score"](**call) for call in calls]
        except InputError as error:
            hint = "" if task else f" The task was taken to be {name}; --task sets another."
            raise InputError(f"{error}{hint}") from None
    warn(dict.fromkeys(text for result in results for text in result.warnings))
    with progress_bar("Resampling") as progress:
        names = distinct_names(preds, range(1, len(preds) + 1))
        return compare(
            *results, names=names, threads=calls[0]["threads"], progress=progress, **plan
        )


def _call_of(task: str, gt: str, pred: str, options: dict[str, object]) -> dict[str, Any]:
    """Let the task's own command read the flags that were given. Another flag is an error."""
    scorer, words = COMMANDS[task], []
    known = {param.name: param for param in scorer.params}
    for name, value in given(options).items():
        if name not in known:
            raise click.UsageError(
                f"--{name.replace('_', '-')} is not a flag of {task}, which is the task here. "
                "If that is the wrong task, set it with --task."
            )
        words.append(known[name].opts[0] + ("" if value is True else f"={value}"))
    read = scorer.make_context(task, [*words, "--", gt, pred], click.get_current_context()).params
    shown = {param.name for param in command.params} - {"gt", "threads"} | _OF_ONE_RESULT
    return {name: value for name, value in read.items() if name not in shown}
