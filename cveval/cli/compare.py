"""`cveval compare`."""

import warnings
from typing import TYPE_CHECKING, Any

import click

from cveval.cli.commands import COMMANDS
from cveval.cli.options import given, threads_option
from cveval.cli.progress import progress_bar
from cveval.cli.scoring import RESAMPLING, change_gates, resampling_options, showing
from cveval.errors import InputError, InputWarning, warn, without_secrets
from cveval.io.given import as_path
from cveval.io.paths import exists, is_file, is_folder, read_start
from cveval.running.tasks import TASKS

if TYPE_CHECKING:
    from cveval.results.result import Result

# The flags of a task's command that are about showing one result.
_OF_ONE_RESULT = {"interval"}


class _Compare(click.Command):
    """Offers the flags of every task. They stay text until the task's own command reads them."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        which = click.Option(["--task"], type=click.Choice([*TASKS]), help="Default: recognised.")
        own = [which, *super().get_params(ctx)]
        taken, offered = {param.name for param in own} | _OF_ONE_RESULT, dict[str, Any]()
        for params in (COMMANDS[task].params for task in TASKS):
            # A task that offers no intervals cannot be compared.
            if not any(p.name == "interval" and p.expose_value for p in params):
                continue
            for flag in params:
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
@click.argument("pred_b", required=False)
@click.argument("pred_c", nargs=-1)
@click.option(
    "--metric",
    metavar="NAME",
    help="What decides the verdict, such as AP50, AP/person or image_mDice. Default: the headline.",
)
@change_gates
@resampling_options
@threads_option
@showing
def command(
    gt: str, pred_a: str, pred_b: str | None, pred_c: tuple[str, ...], **options: Any
) -> "Result":
    """Say whether model B is better than model A, or rank several models.

    Give GT and the predictions of each model, with the flags of the task's own command. Or give
    only saved results: A.npz B.npz.

    It gives B minus A, overall and for each class, with intervals and p-values from a paired
    bootstrap. More models give one ranked table, of each against the first. The gates look at every
    model but the first.
    """
    from cveval.analysis.bootstrap import Resampling
    from cveval.analysis.compare import compare
    from cveval.annotations.columns import distinct_names

    plan = given({key: options.pop(key) for key in RESAMPLING})
    Resampling(**plan)
    plan |= {key: options.pop(key) for key in ("metric", "by")}
    paths = [gt, pred_a, *([] if pred_b is None else [pred_b]), *pred_c]
    if pred_b is None or _is_archive(gt):
        results = _loaded(paths, options)
    else:
        results = _scored(paths.pop(0), paths, options.pop("task"), options)
    warn(dict.fromkeys(text for result in results for text in result.warnings))
    with progress_bar("Resampling") as progress:
        names = distinct_names([*map(without_secrets, paths)], range(1, len(paths) + 1))
        return compare(*results, names=names, threads=options["threads"], progress=progress, **plan)


def _is_archive(path: str) -> bool:
    """Whether a file is a saved result, or was meant for one."""
    if not is_file(path):
        return path.endswith(".npz")
    return read_start(path, 40).endswith(b"header.npy")


def _loaded(paths: list[str], options: dict[str, object]) -> list["Result"]:
    from cveval.results.loading import load_result

    if flags := sorted(given(options).keys() - {"threads"}):
        raise click.UsageError(
            f"--{flags[0].replace('_', '-')} is for scoring, which takes GT and two or more "
            "predictions. Saved results are scored already."
        )
    try:
        return [load_result(path) for path in paths]
    except InputError as error:
        raise InputError(f"{error} Or give compare GT and two or more predictions.") from None


def _scored(
    gt: str, preds: list[str], task: str | None, options: dict[str, object]
) -> list["Result"]:
    if exists(gt) and not (is_file(gt) or is_folder(gt)):
        raise InputError(
            f"{gt}: compare reads the ground truth for each model. Give a file, not a pipe."
        )
    files = [as_path(path, "") for path in (gt, *preds) if not _is_archive(path)]
    name = task or _task_of(files, options)
    if not TASKS[name].is_paired:
        raise InputError(
            f"compare needs a score for each image, but the two sets of {name} are not paired. "
            f"Score each model alone, with cveval {name}."
        )
    score = vars(COMMANDS[name].callback)["score"]
    # A saved result may stand for any model, as last month's does for the baseline.
    calls = [_call_of(name, gt, pred, options) for pred in preds]
    # What is odd about the ground truth would be said for each model.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        try:
            return [
                _loaded([pred], {})[0] if _is_archive(pred) else score(**call)
                for pred, call in zip(preds, calls, strict=True)
            ]
        except InputError as error:
            hint = "" if task else f" The task was taken to be {name}; --task sets another."
            raise InputError(f"{error}{hint}") from None


def _task_of(files: list[str], options: dict[str, object]) -> str:
    """Recognise the task. Where the files and the flags fit two, the user must say which."""
    rivals = []
    for name in TASKS:
        if not TASKS[name].recognise(files):
            flags = {param.name for param in COMMANDS[name].params}
            rivals += (
                [name] if given(options).keys() <= flags and TASKS[name].may_fit(files) else []
            )
        elif rivals:
            raise InputError(
                f"{files[0]} could be the ground truth of {name} or of {rivals[0]}. Say which with "
                f"--task {name} or --task {rivals[0]}."
            )
        else:
            return name
    return next(iter(TASKS))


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
