"""Gates: the bounds that a result must keep for a build to pass."""

import math
from collections.abc import Iterator, Mapping

from cveval.analysis.comparison import Comparison
from cveval.analysis.keys import change, class_column, directed, find_key
from cveval.base.aliases import Array
from cveval.base.options import number
from cveval.errors import InputError, brief
from cveval.results.result import Result


def failed_gates(
    result: Result,
    *,
    fail_under: Mapping[str, float] | None = None,
    fail_over: Mapping[str, float] | None = None,
    fail_on_regression: bool = False,
    max_drop: Mapping[str, float] | None = None,
) -> list[str]:
    """Say why a result fails, in one sentence for each gate. The list is empty if it passes.

    Parameters
    ----------
    result
        Any result. The bounds on a comparison are for every model but the first.
    fail_under, fail_over
        The least and the greatest value that passes, by metric: "AP", or "AP/dog" for one class.
        An undefined score passes neither.
    fail_on_regression
        For a comparison: fail if the verdict on a model is that it is worse.
    max_drop
        For a comparison: by how much a metric may get worse, in its own direction, whether or not
        that is significant. A key is "AP", "AP/dog", or "AP/*" for every class. It holds in each
        slice of the comparison too. A score that A has and B lacks fails.

    Raises
    ------
    InputError
        If a bound names a metric that the result does not have.

    Examples
    --------
    >>> import cveval
    >>> result = cveval.evaluate_masks([[0, 1]], [[0, 0]])
    >>> failed_gates(result, fail_under={"mIoU": 0.5, "pixel_accuracy": 0.5})
    ['mIoU is 0.25, which is under 0.5.']
    """
    if not isinstance(result, Comparison):
        if fail_on_regression or max_drop:
            raise InputError("fail_on_regression and max_drop need the result of compare.")
        return _out_of_bounds(result, fail_under, fail_over)
    failures: list[str] = []
    for name, pair in result._rivals().items():
        texts = _out_of_bounds(pair.b, fail_under, fail_over)
        texts += _drops(pair, max_drop or {})
        if fail_on_regression and math.isnan(pair.intervals.summary[pair.metric][0]):
            is_infinite = any(math.isinf(side[pair.metric]) for side in pair._sides)
            state = "infinite" if is_infinite else "undefined"
            texts.append(f"{pair.metric} is {state}, so a regression cannot be ruled out.")
        failures += (f"{name}: {text}" if result._pairs else text for text in texts)
        if fail_on_regression and pair.verdict == "worse":
            failures.append(pair._conclusion((result._names[0], name) if result._pairs else None))
    return failures


def _drops(pair: Comparison, bounds: Mapping[str, float]) -> Iterator[str]:
    slices = {f" in the slice {brief(n)}": one.images for n, one in (pair._slices or {}).items()}
    wanted = {key: number(f"The drop of {key}", bound, 0) for key, bound in bounds.items()}
    for where, chosen in ({"": None} | slices).items() if wanted else ():
        old, new = (_values(side, wanted, chosen) for side in (pair.a, pair.b))
        for key, (pattern, sign, before) in old.items():
            after = new[key][2] if key in new else math.nan
            if math.isnan(before):
                # A class or a slice may have no ground truth; but a gate that checks nothing fails.
                if chosen is None and pattern == key:
                    yield f"{key} is undefined for A, so its drop cannot be bounded."
            elif math.isnan(after):
                yield f"{key} was {before:.4g}{where}, and is now undefined."
            elif math.isnan(drop := -sign * change(pair.a, pair.b, key, before, after, chosen)):
                yield f"{key} is infinite for both models{where}, so its drop cannot be bounded."
            # A drop of just the bound passes, whatever its last bits.
            elif drop > wanted[pattern] * (1 + 1e-9):
                yield (
                    f"{key} went from {before:.4g} to {after:.4g}{where}, which is worse by "
                    f"{drop:.4g}. At most {wanted[pattern]:g} is allowed."
                )


def _values(
    result: Result, patterns: Mapping[str, float], chosen: Array | None
) -> dict[str, tuple[str, int, float]]:
    """For each key that is bounded: the bound's own key, the better direction, and the value."""
    scores = None if chosen is None else result._rescore(chosen)
    found: dict[str, tuple[str, int, float]] = {}
    for pattern in patterns:
        column, _, name = pattern.partition("/")
        if name == "*" and result.per_class:
            key = find_key(result, f"{column}/{next(iter(result.per_class))}", "max_drop")
            values = [row[column] for row in result.per_class.values()]
            if scores is not None:
                values = class_column(scores, column, "max_drop").tolist()
            own = {f"{column}/{n}": v for n, v in zip(result.per_class, values, strict=True)}
            # The bound on a named class goes before that on every class.
            own = {name: value for name, value in own.items() if name not in patterns}
        else:
            key = find_key(result, pattern, "max_drop")
            own = {
                pattern: key.value if scores is None or chosen is None else key.read(scores, chosen)
            }
        sign = directed(key.metric, column, "max_drop")
        found |= {name: (pattern, sign, value) for name, value in own.items()}
    return found


def _out_of_bounds(
    scored: Result, fail_under: Mapping[str, float] | None, fail_over: Mapping[str, float] | None
) -> list[str]:
    failures = []
    values = scored.flatten(per_class=True)
    for side, sign, bounds in (("under", 1, fail_under), ("over", -1, fail_over)):
        for metric, given in (bounds or {}).items():
            bound = number(f"The bound on {metric}", given)
            if metric not in values:
                raise InputError(
                    f"fail_{side}: there is no metric {brief(metric)}. {_menu(scored)}"
                )
            if math.isnan(value := values[metric]):
                failures.append(f"{metric} is undefined, and must not be {side} {bound:g}.")
            elif sign * value < sign * bound:
                # In full where rounding would hide why it failed.
                shown = f"{value:.4g}" if sign * float(f"{value:.4g}") < sign * bound else value
                hint = " Scores are fractions, not percentages." if 0 <= value <= 1 < bound else ""
                failures.append(f"{metric} is {shown}, which is {side} {bound:.15g}.{hint}")
    return failures


def _menu(result: Result) -> str:
    text = f"Choose from {', '.join(result.flatten())}"
    for name, row in result.per_class.items():
        return f"{text}, or name a class, as in {brief(f'{next(iter(row))}/{name}')}."
    return text + "."
