"""The plots of a classifier's scores."""

from collections.abc import Callable, Mapping, Sequence

from cveval.base.aliases import Array
from cveval.drawing.charts import Chart, CurveChart, largest_first, thinned

Curve = Callable[[str], Sequence[Array]]


def curve_charts(
    sizes: Mapping[str, float], roc: Curve, precision_recall: Curve
) -> dict[str, Chart]:
    """Chart the curves of the largest classes."""
    names, note = largest_first(sizes), "Each class against the rest."
    rocs = {name: (thinned(x), thinned(y)) for name in names for x, y, _ in [roc(name)]}
    curves = {n: (thinned(x), thinned(y)) for n in names for y, x, _ in [precision_recall(n)]}
    return {
        "roc": CurveChart("ROC curves", note, ("false positive rate", "true positive rate"), rocs),
        "precision_recall": CurveChart(
            "Precision and recall", note, ("recall", "precision"), curves, steps=True
        ),
    }
