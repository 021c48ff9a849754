"""`compare`: whether one model is better than another on the same images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cveval.analysis.bootstrap import Resampling, Spread, few_units
from cveval.analysis.comparison import Comparison, differences
from cveval.analysis.groups import By
from cveval.analysis.keys import change, directed, find_key
from cveval.analysis.slices import with_slices
from cveval.analysis.student import holm
from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.errors import InputError, some, warn
from cveval.io.given import takes_files
from cveval.results.records import Intervals
from cveval.results.result import Rescored, Rescorer, Result
from cveval.results.tables import rows_by_name
from cveval.running.runner import Progress


@takes_files
def compare(
    a: Result,
    b: Result,
    *others: Result,
    names: Sequence[str] | None = None,
    metric: str | None = None,
    by: By | None = None,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    resample_by: By | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> Comparison:
    """How models differ from the first, with intervals from a paired bootstrap.

    Each resample scores two models on the same half of images, so what makes an image hard for
    both does not widen the interval.

    Parameters
    ----------
    a, b, *others
        Results of any one task, on one ground truth by the same rules.
    names
        One for each result. By default A, B, C and so on.
    metric
        What decides the verdict, in place of the headline: a key of the summary, METRIC/CLASS, or
        a mean over the images, sequences or samples, such as "image_mDice".
    by
        Give the differences in each slice too. As for `slices`.
    resamples, confidence, seed, resample_by, threads, progress
        As for `bootstrap`.

    Returns
    -------
    Comparison
        With B minus A in `summary` and `per_class`, their `intervals` and `p_values`, and a
        `verdict`. Of more than two, B is the best after A. `models` ranks them all.

    Raises
    ------
    InputError
        If the results are not of the same images, ground truth and settings.

    Examples
    --------
    >>> import cveval
    >>> gt = [[[0, 1]]] * 40
    >>> a = cveval.evaluate_masks(gt, [[[0, 1]], [[0, 0]]] * 20)
    >>> comparison = compare(a, cveval.evaluate_masks(gt, gt))
    >>> comparison.summary["pixel_accuracy"], comparison.verdict
    (0.25, 'better')
    """
    plan, threads = Resampling(resamples, confidence, seed, resample_by), thread_count(threads)
    rivals = (b, *others)
    letters = (chr(ord("A") + at) if at < 26 else str(at + 1) for at in range(len(rivals) + 1))
    names = tuple(map(str, letters if names is None else names))
    if not len(set(names)) == len(names) == len(rivals) + 1:
        raise InputError(f"names must be {len(rivals) + 1} different names, one for each result.")
    warnings: list[str] = []
    for name, rival in zip(names[1:], rivals, strict=True):
        warnings += _check_alike(a, rival, f"{names[0]} and {name}")
    metric, groups = a.headline if metric is None else metric, plan.groups(a)
    directed(find_key(a, metric, "metric").metric, metric, "metric")
    warnings += few_units(a, groups)
    # Every pair is scored on the same halves, so the first model's scores serve them all.
    first = _remembered(a._rescore) if others else a._rescore
    pairs, spreads, tests = list[Comparison](), list[Spread](), list[Array]()

    def advance(done: int, total: int) -> None:
        if progress is not None:
            progress(len(pairs) * total + done, len(rivals) * total)

    for rival in rivals:
        pair = _paired(a, rival, metric, first)
        spreads.append(plan.spread(pair, groups, threads, advance))
        tests.append(plan.p_values(pair, groups, threads, spreads[-1]))
        if by is not None:
            pair = with_slices(pair, by, threads, plan)
        pairs.append(replace(pair, intervals=plan.intervals(pair, spreads[-1])))
    corrected = corrected_p_values(spreads, tests)
    pairs = [replace(pair, p_values=p) for pair, p in zip(pairs, corrected, strict=True)]
    warn(warnings)
    best = min(pairs, key=lambda pair: pair._rank(pair.summary))
    kept = dict.fromkeys([*(text for pair in pairs for text in pair.warnings), *warnings])
    return replace(best, warnings=tuple(kept), _names=names, _pairs=tuple(pairs) if others else ())


def _remembered(rescore: Rescorer) -> Rescorer:
    known: dict[bytes, Rescored] = {}

    def remembering(chosen: Array) -> Rescored:
        if (key := np.packbits(np.bincount(chosen)).tobytes()) not in known:
            known[key] = rescore(chosen)
        return known[key]

    return remembering


def _paired(a: Result, b: Result, metric: str, first: Rescorer) -> Comparison:
    """The differences of two results, as yet without intervals."""
    names, rescore = differences(a, b, metric, first)
    old, new = ({**side.summary, metric: find_key(side, metric, "metric").value} for side in (a, b))
    comparison = Comparison(
        summary={key: change(a, b, key, value, new[key], None) for key, value in old.items()},
        per_class=rows_by_name(names, rescore(np.arange(a._unit_count()))[1]),
        settings=dict(a.settings),
        warnings=tuple(dict.fromkeys(a.warnings + b.warnings)),
        intervals=Intervals({}, {}, 0, 0, 0),
        a=a,
        b=b,
        _decider=metric,
    )
    vars(comparison)["_rescore"] = rescore
    return comparison


def corrected_p_values(spreads: Sequence[Spread], tests: Sequence[Array]) -> list[dict[str, float]]:
    """Correct each model's p-values. A family is one key of all models, or all their classes'."""
    found: list[dict[str, float]] = []
    families: dict[tuple[bool, str], list[tuple[int, str]]] = {}
    for model, spread in enumerate(spreads):
        keys = [(key, (False, key)) for key in spread.summary]
        keys += [(f"{key}/{name}", (True, key)) for key in spread.columns for name in spread.names]
        found.append({})
        for (key, family), p in zip(keys, tests[model].tolist(), strict=True):
            # A class that decides the verdict was chosen beforehand, so it is no family's.
            if key not in found[model]:
                found[model][key] = p
                families.setdefault(family, []).append((model, key))
    for members in families.values():
        corrected = holm(np.array([found[model][key] for model, key in members]))
        for (model, key), p in zip(members, corrected.tolist(), strict=True):
            found[model][key] = p
    return found


def _check_alike(a: Result, b: Result, both: str) -> list[str]:
    """Pairing means nothing unless image i is one image, with one ground truth, for both."""
    if a.headline != b.headline:
        raise InputError(
            f"{both} are of different tasks or protocols, with the headlines {a.headline} and "
            f"{b.headline}. Compare two alike."
        )
    shared = (a.settings.keys() & b.settings.keys()) - a._OF_MODEL
    differing = sorted(key for key in shared if a.settings[key] != b.settings[key])
    if differing or a.summary.keys() != b.summary.keys():
        raise InputError(
            f"{both} were scored with different settings ({some(differing or ['metrics'])}). "
            "Score both by the same rules, on the same images."
        )
    first, second = a._gt_digests(), b._gt_digests()
    refusal = f"{both} were not scored on the same images and ground truth"
    if len(first) != len(second):
        raise InputError(
            f"{refusal}: they have {len(first):,} and {len(second):,} {a._unit()}s. If one lacks "
            "some predictions, name the images of both with image_set."
        )
    is_known = (first != 0) & (second != 0)
    if (changed := np.flatnonzero((is_known & (first != second)).any(axis=1))).size:
        raise InputError(
            f"{refusal}: it differs in {some(a._units.take(changed).labels())}. Score both "
            "models on one version of the ground truth."
        )
    if is_known.all():
        return []
    return [
        f"{both}: one was stored without a digest of its ground truth's geometry, so only the "
        "counts of its classes are known to be the same. Score it again to have that checked."
    ]
