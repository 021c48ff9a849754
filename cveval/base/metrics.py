"""What shared code may know of a metric, so that it never has to ask for its name."""

import math
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """The facts about one key of a result.

    Attributes
    ----------
    better
        "higher" or "lower", or None if neither is, as for a count of objects or a threshold.
    bounds
        The least and the greatest value that it can have.
    unit
        Empty for a fraction, and "count" for a sum over the images, sequences or samples.
    """

    better: Literal["higher", "lower"] | None
    bounds: tuple[float, float]
    unit: str = ""

    @property
    def sign(self) -> int:
        """1 if higher is better, -1 if lower is, and otherwise 0."""
        return {"higher": 1, "lower": -1, None: 0}[self.better]

    def of_differences(self) -> "Metric":
        """The same facts for one value of this metric minus another."""
        span = self.bounds[1] - self.bounds[0]
        return self._replace(bounds=(-span, span))


SCORE = Metric("higher", (0.0, 1.0))
ERROR_RATE = Metric("lower", (0.0, 1.0))
# A score such as R2 or MOTA, which a bad model takes below 0.
OPEN_SCORE = Metric("higher", (-math.inf, 1.0))
# A distance or a loss.
ERROR = Metric("lower", (0.0, math.inf))
TALLY = "count"
SUCCESSES = Metric("higher", (0.0, math.inf), TALLY)
MISTAKES = Metric("lower", (0.0, math.inf), TALLY)
COUNT = Metric(None, (0.0, math.inf), TALLY)
THRESHOLD = Metric(None, (-math.inf, math.inf))
OUTCOMES = {"TP": SUCCESSES, "FP": MISTAKES, "FN": MISTAKES}


def declare(metric: Metric, keys: str) -> dict[str, Metric]:
    """Give each of the keys, which spaces separate, the same facts."""
    return dict.fromkeys(keys.split(), metric)
