"""The integral over a region that holds much of a target's mass, from the target's own proposal."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray
from .estimators.importance import (
    FEWEST_REPLICATES,
    Proposal,
    Replicates,
    mean_weight,
    sample_until,
)
from .integral import Integral
from .plan import MARGIN
from .run import Run


@dataclass(frozen=True, eq=False)
class _Weighted:
    """Whole points whose weights are those of the draws that they were restored from."""

    whole: Integral
    inner: Proposal | None

    @property
    def width(self) -> int:
        return self.inner.width if self.inner else 1

    @property
    def copies(self) -> int:
        return self.inner.copies if self.inner else 1

    @property
    def work(self) -> float:
        return self.inner.work + 2 * self.copies * self.whole.reduced.work if self.inner else 0

    def draw(self, uniforms: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        if self.inner is None:
            size = uniforms.shape[0] * uniforms.shape[1]
            return self.whole.typical(size, rng), np.full(size, -self.whole.log)
        x, log_q = self.inner.draw(uniforms, rng)
        return self.whole.restored(x, rng), log_q - self.whole.reduced.log_density(x)

    def log_density(self, x: FloatArray) -> FloatArray:
        raise NotImplementedError("Only fresh draws are weighed.")


def integrate_within(
    whole: Integral,
    holds: Callable[[FloatArray], BoolArray],
    share: float,
    target_mcse: float,
    rng: Generator,
    run: Run,
) -> Integral:
    """``share`` is a guess at the region's probability. The checks of ``whole`` cover it."""
    plan, goal = whole.found.plan if whole.found else None, MARGIN * target_mcse
    proposal = _Weighted(whole, plan.proposal if plan else None)
    indicator = replace(whole.target, log_density=lambda x: np.where(holds(x), 0.0, -np.inf))
    variance = (1 + (plan.total_variance if plan else 0)) / share - 1
    draws = max(variance / proposal.copies / goal**2 / 4, 512)
    with run.active(), run.limited(0.99):
        shape = Replicates.holding(draws, indicator, proposal, plan.island if plan else 1)
        sample = sample_until(run.metered(indicator), proposal, shape, goal, rng, run)
    method = whole.method if plan else "importance"
    if len(sample.log_weights) < FEWEST_REPLICATES:
        return Integral.unfinished(whole.target)
    log, mcse = mean_weight(sample.log_weights)
    run.record(
        "estimate", "Weighed the whole's draws that fall in a region", f"{log:.4f} ± {mcse:.2g}"
    )
    return Integral(log, mcse, method, whole.target, whole.problems)
