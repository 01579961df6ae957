"""A figure over the rounds, and how it is printed."""

import math
import re
import statistics
from collections.abc import Iterable


class Series:
    """It prints as the median, and then the least and the most unless they read the same.

    A format is an optional `.2f` and then a unit, as in `f"{ratio:.2fx}"` or `f"{time: ms}"`.
    Without the first, it prints at least three significant digits.
    """

    def __init__(self, values: Iterable[float]) -> None:
        self.values = list(values)

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __truediv__(self, divisor: "Series") -> "Series":
        """Round by round, so that what slowed a whole round cancels out."""
        return Series(a / b for a, b in zip(self.values, divisor.values, strict=True))

    def __mul__(self, factor: float) -> "Series":
        return Series(value * factor for value in self.values)

    def at_least(self, floor: float) -> "Series":
        """For a ratio of figures that can be noise around zero."""
        return Series(max(value, floor) for value in self.values)

    def __format__(self, spec: str) -> str:
        return _with_spread(self.median, self.values, spec)


def average(ratios: Iterable[Series]) -> str:
    """The geometric mean of the workloads' medians, with the least and the most of those."""
    medians = [ratio.median for ratio in ratios]
    return _with_spread(statistics.geometric_mean(medians), medians, ".3fx")


def _with_spread(centre: float, values: list[float], spec: str) -> str:
    given, unit = re.findall(r"(?:\.(\d)f)?(.*)", spec)[0]
    decimals = int(given or (max(2 - math.floor(math.log10(abs(centre))), 0) if centre else 0))
    # Adding zero takes the sign from a negative zero.
    middle, least, most = (
        f"{round(value, decimals) + 0:.{decimals}f}" for value in (centre, min(values), max(values))
    )
    return f"{middle}{unit}" if least == most else f"{middle}{unit} ({least} to {most})"


Figures = dict[str, Series]  # of one contender, by the keys of its samples
Row = dict[str, Figures]  # of one workload, by contender, in the order that the driver lists them
Results = dict[str, Row]  # by workload
