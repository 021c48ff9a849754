"""Gates: the bounds that a result must keep for a build to pass."""

import math
from collections.abc import Mapping

from cveval.analysis.comparison import Comparison
from cveval.base.options import number
from cveval.errors import InputError, brief
from cveval.results.result import Result


def failed_gates(
    result: Result,
    *,
    fail_under: Mapping[str, float] | None = None,
    fail_over: Mapping[str, float] | None = None,
    fail_on_regression: bool = False,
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
        if fail_on_regression:
            raise InputError("fail_on_regression needs the result of compare.")
        return _out_of_bounds(result, fail_under, fail_over)
    failures: list[str] = []
    for name, pair in result._rivals().items():
        texts = _out_of_bounds(pair.b, fail_under, fail_over)
        if fail_on_regression and math.isnan(pair.intervals.summary[pair.metric][0]):
            texts.append(f"{pair.metric} is undefined, so a regression cannot be ruled out.")
        failures += (f"{name}: {text}" if result._pairs else text for text in texts)
        if fail_on_regression and pair.verdict == "worse":
            failures.append(pair._conclusion((result._names[0], name) if result._pairs else None))
    return failures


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
