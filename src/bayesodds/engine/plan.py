"""A proposal, held as the parts that it is assembled from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from ..arrays import FloatArray, log_sum_exp
from ..model.target import Target
from ..numerics.mixture import Mixture
from ..numerics.mixture_fit import grown, refit
from ..numerics.points import flattening, relative_variance, resample, sobol_gain, uniforms
from ..words import counted
from .estimators.annealed import Annealed
from .estimators.importance import Proposal, Replicates, Sample, draw_work
from .estimators.moves import MIXTURE_DIMENSIONS
from .estimators.smc import Tempered, adaptive_smc
from .proposals.adaptive import Fit
from .proposals.defensive import DefensiveMixture, FromPrior
from .proposals.layers import Layer, Lifted, smoother
from .run import Run

# Relative variances of the weights.
EVEN = 2.0  # below which a fit has the target's shape
FAIR = 6.0  # below which a pilot can be believed, even in many dimensions
USABLE = 25.0  # above which tempering is safer than more draws, even in few

# Aim below the target, so that the root mean square error meets it and not just the typical one.
MARGIN, _LONG_MARGIN = 0.6, 0.85
_BRIEF = 3e9  # work
_PATHS, _LONGEST_PATH = 2048, 2e8  # of an annealed estimate, and the work of one


@dataclass(frozen=True, eq=False)
class Plan:
    """A mixture ``fit`` to ``target``, which a ``layer`` may lift to the ``whole`` target.

    Attributes
    ----------
    variance : float
        The relative variance of a draw's weight, as a pilot measured it on ``target``. Until an
        annealed plan has had its pilot, it is the variance that its paths aim for.
    noise : float
        That which the layer's own draws bring.
    annealer : Annealed, optional
        How to temper, if ``target`` is close to a standard normal.
    tempered, prior : optional
        What replaces the mixture: a path from it to ``target``, or its defensive mixture with
        ``prior_share`` of the prior.
    modes : Mixture, optional
        Laplace's approximation at each mode of ``target``, from which the fit started.
    optima : array, optional
        High points of ``whole`` that the proposal was not fitted to, for the checks to start from.
    has_one_mode : bool
        Whether a search was made, and found no other.
    """

    whole: Target
    target: Target
    fit: Fit
    variance: float
    layer: Layer | None = None
    noise: float = 0.0
    annealer: Annealed | None = None
    tempered: Tempered | Annealed | None = None
    prior: FromPrior | None = None
    prior_share: float = 0.0
    modes: Mixture | None = None
    optima: FloatArray | None = None
    has_one_mode: bool = False
    problems: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def proposal(self) -> Proposal:
        inner: Proposal = self.fit.proposal
        inner = DefensiveMixture(inner, self.prior, self.prior_share) if self.prior else inner
        inner = self.tempered or inner
        return Lifted(inner, self.layer) if self.layer else inner

    @property
    def total_variance(self) -> float:
        return self.variance + (1 + self.variance) * self.noise

    @property
    def island(self) -> int:
        """The fewest draws that make a replicate."""
        return self.tempered.island if self.tempered else 1

    @property
    def cost(self) -> float:
        """The work of an estimate, times its squared error."""
        return self.total_variance * draw_work(self.whole, self.proposal)

    @property
    def action(self) -> str:
        count = len(self.fit.core)
        parts = [f"Student t mixture of {count} in {counted(self.target.dim, 'dimension')}"] * bool(
            self.target.dim
        )
        parts += [self.layer.action] if self.layer else []
        if self.tempered:
            parts.append(f"tempered in {self.tempered.temperatures} steps")
        elif self.prior:
            parts.append(f"with {self.prior_share:.0%} of draws from the prior")
        return ", ".join(parts) if self.target.dim else f"Proposal {parts[0]}"

    def draws(self, goal: float) -> float:
        """A low guess at the draws that this error takes, since Sobol points beat chance."""
        gain = 1 if self.tempered else sobol_gain(self.target.dim)
        return (self.total_variance - self.variance * (1 - 1 / gain)) / goal**2

    def aim(self, goal: float) -> float:
        """The error to sample for. Beyond a second's work, it leaves less of a margin."""
        return goal * float(np.clip(np.sqrt(self.cost / _BRIEF) / goal, 1, _LONG_MARGIN / MARGIN))

    def work(self, goal: float) -> float:
        return self.draws(self.aim(goal)) * draw_work(self.whole, self.proposal)

    def replicates(self, goal: float, run: Run) -> Replicates:
        """There are always enough draws for the tails to show, and more if the shape is complex."""
        proposal, components = self.proposal, len(self.fit.core)
        work = draw_work(self.whole, proposal)
        least = min(
            max(5e7 * components / work, 512 / proposal.copies**0.5), 2048 * components, 2**16
        )
        affordable = run.evaluations_left * self.whole.work / work / 2
        draws = min(max(self.draws(goal), least), affordable)
        return Replicates.holding(draws, self.whole, proposal, self.island)

    def lengthened(self, goal: float) -> "Plan":
        """With as few annealed paths as this error allows. Longer paths cost no more in all, and
        they reach tails that short ones would all but miss."""
        if not isinstance(path := self.tempered, Annealed):
            return self
        factor = min(np.log1p(self.variance) / (_PATHS * goal**2), _LONGEST_PATH / path.work)
        longer = path.lengthened(max(factor, 1))
        variance = np.expm1(np.log1p(self.variance) * path.temperatures / longer.temperatures)
        return replace(self, tempered=longer, variance=variance)

    def needs_tempering(self, variance: float) -> bool:
        return variance >= (USABLE if self.target.dim <= MIXTURE_DIMENSIONS else FAIR)

    def with_tempering(self, rng: Generator, least: int = 2) -> "Plan":
        """With a path of at least this many temperatures from the mixture to the target."""
        if self.annealer is None:
            path = adaptive_smc(self.target, self.fit.proposal, rng)
            return self._tempered(Tempered.along(path, least), rng) if path else self
        annealer = self.annealer.lengthened(max(least / self.annealer.temperatures, 1))
        for _ in range(3):
            plan = replace(self._tempered(annealer, rng), annealer=annealer)
            tried = annealer.temperatures
            annealer = annealer.lengthened(min(np.log1p(plan.variance) / Annealed.AIM, 4))
            if annealer.temperatures < 1.5 * tried:
                break
        return plan

    def _tempered(self, path: Tempered | Annealed, rng: Generator) -> "Plan":
        """With the variance that a pilot finds, between its islands as well as within them."""
        x, log_q = path.draw(
            uniforms(max(256 // path.island, 8), path.island, path.width, rng), rng
        )
        log_weights = np.fmax(self.target.log_density(x) - log_q, -np.inf)
        islands = log_sum_exp(log_weights.reshape(-1, path.island))
        variance = max(relative_variance(log_weights), path.island * relative_variance(islands))
        return replace(self, tempered=path, variance=variance)

    def improved(self, sample: Sample, may_temper: bool, rng: Generator) -> "Plan":
        """Refitted to a sample whose weights were worse than the pilot's."""
        variance = 1.5 * self.variance + 0.5
        if not self.target.dim:
            return replace(self, variance=variance)
        if self.annealer and (may_temper or self.tempered):
            return self.with_tempering(rng, 2 * self.tempered.temperatures if self.tempered else 2)
        x = self.layer.lower(sample.x) if self.layer else sample.x
        log_weights = sample.x_log_weights * flattening(sample.x_log_weights, 5 * self.target.dim)
        seeds = x[np.unique(resample(2 * log_weights, 4, rng))]
        core = refit(grown(self.fit.core, log_weights, seeds), x, log_weights, rng)
        layer = self.layer and smoother(self.layer, sample, rng)
        plan = replace(self, fit=replace(self.fit, core=core), variance=variance, layer=layer)
        if self.tempered:
            return plan.with_tempering(rng, 2 * self.tempered.temperatures)
        by_draw = log_sum_exp(sample.log_weights.reshape(-1, self.proposal.copies))
        is_uneven = self.needs_tempering(relative_variance(by_draw) / 2)
        return plan.with_tempering(rng) if may_temper and is_uneven else plan
