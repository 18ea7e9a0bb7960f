"""A checked log integral, with what it takes to draw from the integrand."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray
from ..model.reduction import Reduction
from ..model.target import Target
from ..numerics.points import effective_size
from .estimate import Estimate
from .estimators.importance import (
    REPLICATES,
    Replicates,
    draw_work,
    sample_until,
)
from .run import Run

_POSTERIOR_WORK = 3e9

OUT_OF_BUDGET = (
    "The budget ran out before an estimate had passed its checks. Raise max_seconds or "
    "max_evaluations."
)


@dataclass(frozen=True, eq=False)
class Integral:
    """The log integral of ``target``. With ``problems``, its error is unknown.

    It is the product of its ``parts``, each over some coordinates, if it has any. Otherwise it is
    that of what the ``reductions`` leave, which ``found`` estimates unless nothing is left.
    """

    log: float
    mcse: float
    method: str
    target: Target
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = field(default_factory=dict)
    reductions: tuple[Reduction, ...] = ()
    found: Estimate | None = None
    parts: tuple[tuple[BoolArray, "Integral"], ...] = ()

    @classmethod
    def of(cls, found: Estimate, problems: list[str]) -> "Integral":
        plan, sample = found.plan, found.sample
        diagnostics = {
            **plan.diagnostics,
            **found.diagnostics,
            "largest_weight": sample.largest_weight,
            "pareto_k": sample.pareto_k,
            "components": len(plan.fit.core),
            "draws": sample.log_weights.size,
            "effective_draws": effective_size(sample.log_weights.ravel()),
        }
        return cls(
            found.log,
            found.mcse,
            found.method,
            plan.whole,
            tuple(problems),
            found.notes,
            diagnostics,
            found=found,
        )

    @classmethod
    def unfinished(cls, target: Target) -> "Integral":
        return cls(np.nan, np.inf, "none", target, (OUT_OF_BUDGET,))

    @classmethod
    def product(cls, target: Target, parts: list[tuple[BoolArray, "Integral"]]) -> "Integral":
        found = [part for _, part in parts]
        methods = dict.fromkeys(part.method for part in found if part.method != "exact")
        return cls(
            sum(part.log for part in found),
            math.hypot(*(part.mcse for part in found)),
            ", ".join(methods) or "exact",
            target,
            tuple(dict.fromkeys(problem for part in found for problem in part.problems)),
            tuple(dict.fromkeys(note for part in found for note in part.notes)),
            parts=tuple(parts),
        )

    @property
    def is_cut_short(self) -> bool:
        return self.found is not None and self.found.sample.exhausted

    @property
    def has_draws(self) -> bool:
        is_exact = not self.reduced.dim
        has_parts = bool(self.parts) and all(part.has_draws for _, part in self.parts)
        return bool(np.isfinite(self.log)) and (is_exact or has_parts or self.found is not None)

    @property
    def reduced(self) -> Target:
        return self.reductions[-1].target if self.reductions else self.target

    @property
    def has_one_mode(self) -> bool:
        """Whether it was sampled, passed its checks, and turned up no second mode or symmetry."""
        return self.found is not None and not self.problems and self.found.plan.has_one_mode

    def typical(self, size: int, rng: Generator) -> FloatArray:
        """Draws from the target, resampled from those behind the estimate."""
        return self.restored(self.reduced_typical(size, rng), rng)

    def reduced_typical(self, size: int, rng: Generator) -> FloatArray:
        if self.found:
            return self.found.sample.points(size, rng)
        return self._joined([part.typical(size, rng) for _, part in self.parts], size)

    def chains(self, count: int, size: int, rng: Generator) -> FloatArray:
        """Independent chains of draws from the target, one after another."""
        return np.concatenate([self._chain(size, child) for child in rng.spawn(count)])

    def _chain(self, size: int, rng: Generator) -> FloatArray:
        """Draws from the target, resampled from a new and independent weighted sample."""
        if self.found is None:
            return self.restored(
                self._joined([part._chain(size, rng) for _, part in self.parts], size), rng
            )
        plan, old = self.found.plan, self.found.sample.log_weights
        proposal = plan.proposal
        wanted = 4 * size * old.size / proposal.copies / max(effective_size(old.ravel()), 1)
        draws = max(min(wanted, _POSTERIOR_WORK / draw_work(plan.whole, proposal)), 2 * REPLICATES)
        with (run := Run()).active():
            shape = Replicates.holding(draws, plan.whole, proposal)
            sample = sample_until(plan.whole, proposal, shape, np.inf, rng, run)
        return self.restored(sample.points(size, rng), rng)

    def restored(self, x: FloatArray, rng: Generator) -> FloatArray:
        """Points of ``target`` from those of ``reduced``."""
        with np.errstate(all="ignore"):
            for reduction in reversed(self.reductions):
                x = reduction.restore(x, rng)[0]
        return x

    def _joined(self, parts: list[FloatArray], size: int) -> FloatArray:
        x = np.empty((size, self.reduced.dim))
        for (own, _), values in zip(self.parts, parts, strict=True):
            x[:, own] = values
        return x
