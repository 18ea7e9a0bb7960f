"""Hold each simplified density against the one that it came from."""

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray
from ...model.reduction import Reduction

_ABSOLUTE, _RELATIVE = 1e-3, 1e-9


def discrepancy(first: FloatArray, second: FloatArray) -> float:
    """The usual gap between logs that should be equal, in units of what rounding may explain.

    NaN marks a point at which they cannot be compared, and is the result if all are such.
    """
    gaps = np.where(first == second, 0, np.abs(first - second))
    gaps = (gaps / (_ABSOLUTE + _RELATIVE * np.abs(first).clip(max=1e300)))[~np.isnan(gaps)]
    return float(np.quantile(gaps, 0.75, method="lower")) if len(gaps) else np.nan


def fault_in(reductions: list[Reduction], x: FloatArray, rng: Generator) -> str | None:
    """Why the reductions cannot be trusted, going by these draws from the last one's target."""
    last = reductions[-1].target
    if last.dim and last.undefined and last.undefined.beside(x, last.smooth, rng) is not None:
        return "it cannot be evaluated at the edge of the posterior's mass"
    for reduction in reversed(reductions):
        expected = reduction.target.log_density(x if x.shape[1] else x[:1])
        x, found = reduction.restore(x, rng)
        if discrepancy(np.broadcast_to(expected, found.shape), found) > 1:
            return f"they differ after this step: {reduction.action}"
    return None
