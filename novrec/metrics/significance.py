"""How far a mean can be trusted, and whether two systems differ."""

import math

import numpy as np
from scipy.special import stdtrit

from novrec.arrays import Floats
from novrec.metrics.moments import Moments

LEVEL = 0.05


def margin(*sources: Moments) -> float | None:
    """Half the width of a 95% interval, for a mean that varies with each source: the users, and the seeds."""
    widths = [stdtrit(source.count - 1, 1 - LEVEL / 2) * source.error for source in sources if source.count > 1]
    return math.hypot(*widths) if widths else None


def margin_of_difference(one: Moments, other: Moments) -> float | None:
    """The same for the difference between the means of two separate groups of users, after Welch."""
    if min(one.count, other.count) < 2 or not (error := math.hypot(one.error, other.error)):
        return None
    freedom = error**4 / sum(each.error**4 / (each.count - 1) for each in (one, other))
    return float(stdtrit(freedom, 1 - LEVEL / 2)) * error


def wilcoxon(differences: Floats) -> float:
    """The two-sided p-value of the signed-rank test. Users for whom the systems tie say nothing."""
    from scipy import stats  # half a second that a run need not spend

    differences = np.round(differences, 12)  # or rounding errors would break the ties among hit counts
    differences = differences[differences != 0]
    return float(stats.wilcoxon(differences).pvalue) if len(differences) else 1.0
