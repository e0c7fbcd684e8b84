"""How far the figures can be trusted: intervals, paired tests, and flags for rows near chance.

Both the seed and the choice of test samples make an accuracy uncertain. A method that ends the same
for every seed has only the second kind of noise, so each statistic here allows for both.
"""

import base64
import math
from typing import Any

import numpy as np
from scipy import stats

from avalanche_gln.experiments._measurements import MethodResult, Results, Run

LEVEL = 0.05
NEAR_CHANCE = "near chance"
#: An accuracy is near chance if it covers no more than this share of the way from there to 100 %.
_MARGIN = 0.05


def ranked(results: Results) -> list[MethodResult]:
    """The rows from the most accurate down, and then those that failed."""
    return sorted(results.methods, key=lambda row: -row.mean("acc") if row.finished else 1)


def best(results: Results) -> MethodResult | None:
    """The most accurate row. One that sees the future is a bound, and counts only if all do."""
    rows = [row for row in ranked(results) if row.finished]
    return next((row for row in rows if not row.sees_future), rows[0] if rows else None)


def interval(row: MethodResult) -> float:
    """Half the width of a 95 % confidence interval of the mean ACC; NaN with one seed."""
    if (n := len(row.finished)) < 2:
        return math.nan
    seeds = stats.t.ppf(1 - LEVEL / 2, n - 1) * row.std("acc") / math.sqrt(n)
    # All seeds share the test samples, so more seeds do not shrink this part.
    variance = np.mean([_sampling_variance(run) for run in row.finished])
    z, n_tested = stats.norm.ppf(1 - LEVEL / 2), sum(row.finished[0].n_tested)
    # The normal interval vanishes at 100 %, however few the samples. Wilson's reaches this far.
    least = z**2 / (n_tested + z**2) if n_tested else 0.0
    return math.hypot(seeds, max(z * math.sqrt(variance), least))


def _sampling_variance(run: Run) -> float:
    parts = zip(run.matrix[-1], run.n_tested, strict=False)  # Format 1 has no counts.
    return sum(p * (1 - p) / n for p, n in parts) / len(run.matrix) ** 2


def p_value(row: MethodResult, other: MethodResult) -> float:
    """The larger p of a paired t-test over seeds and McNemar's exact test over test samples.

    It is NaN if fewer than two seeds finished in both rows.
    """
    theirs = {run.seed: run for run in other.finished}
    pairs = [(run, theirs[run.seed]) for run in row.finished if run.seed in theirs]
    if len(pairs) < 2:
        return math.nan
    gaps = np.array([a.figures()["acc"] - b.figures()["acc"] for a, b in pairs])
    if np.ptp(gaps) < 1e-9:  # The t statistic would divide by zero.
        over_seeds = float(abs(gaps[0]) < 1e-9)
    else:
        over_seeds = float(stats.ttest_1samp(gaps, 0).pvalue)
    if not all(a.hits and a.n_tested == b.n_tested for a, b in pairs):
        return over_seeds
    counts = [[(_hits(a) > _hits(b)).sum(), (_hits(a) < _hits(b)).sum()] for a, b in pairs]
    wins, losses = np.mean(counts, axis=0).round().astype(int).tolist()
    return max(
        over_seeds, float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
    )


def _hits(run: Run) -> np.ndarray:
    return np.unpackbits(np.frombuffer(base64.b64decode(run.hits), np.uint8))


def flags(row: MethodResult, configuration: dict[str, Any]) -> list[str]:
    """Whether the row ends near chance, and whether it was there just after an experience."""
    if not row.finished:
        return []
    found = [NEAR_CHANCE] if _near(row.mean("acc"), configuration["chance"]) else []
    own = np.diag(row.mean_matrix())
    if missed := sum(map(_near, own.tolist(), configuration["chance_when_trained"])):
        found.append(f"did not learn {missed} of {len(own)} experiences")
    return found


def _near(accuracy: float, chance: float) -> bool:
    # An experience of a single class cannot be learned better than by guessing.
    return chance < 1 and accuracy <= chance + _MARGIN * (1 - chance)
