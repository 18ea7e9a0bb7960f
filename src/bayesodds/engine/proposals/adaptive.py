"""Improve a mixture from its own importance weights (Cornuet et al. 2012)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray, log_sum_exp
from ...model.target import Target
from ...numerics.mixture import Mixture
from ...numerics.mixture_fit import grown, refit
from ...numerics.points import (
    effective_size,
    flattening,
    relative_variance,
    resample,
    sobol_gain,
    uniforms,
)

_PILOT_WORK = 1e8
_BROAD_SHARE = 0.02
_POOLED_ROUNDS = 5
_PROMISING = 10.0  # relative variance at which a larger pilot is repaid by fewer final draws
_MANY = 100  # coordinates, in which a handful of effective draws cannot mend a fit
_MOST_APPROACHES = 60


@dataclass(frozen=True, eq=False)
class Fit:
    """A mixture, with draws from ``proposal`` that it was not fitted to."""

    core: Mixture
    broad: Mixture
    x: FloatArray
    log_weights: FloatArray

    @property
    def proposal(self) -> Mixture:
        return with_broad(self.core, self.broad)

    @property
    def variance(self) -> float:
        return relative_variance(self.log_weights)

    @property
    def log_integral(self) -> float:
        return float(log_sum_exp(self.log_weights) - np.log(len(self.x)))

    def variance_at(self, x: FloatArray, log_p: FloatArray) -> float:
        """The same from the target's own draws, which show a tail that the proposal seldom does."""
        log_weights = log_p - self.proposal.log_density(x) - self.log_integral
        return float(np.expm1(np.fmin(log_sum_exp(log_weights) - np.log(len(x)), 50)))

    def points(self, size: int, rng: Generator) -> FloatArray:
        """Roughly from the target, in random order."""
        return self.x[rng.permutation(resample(self.log_weights, size, rng))]


def broad_mixture(target: Target, rng: Generator) -> Mixture:
    return Mixture.around(target.draw_starts(256, rng), target.levels)


def with_broad(core: Mixture, broad: Mixture) -> Mixture:
    """``core`` with a few draws as broad as the prior, in case the search missed something."""
    return core.evened().joined(broad, _BROAD_SHARE)


def approach(target: Target, core: Mixture, rng: Generator) -> Mixture:
    """Move ``core`` to the target with no gradient, by refitting to flattened weights.

    Each round goes as far as its effective size allows (the cross-entropy method).
    """
    wanted = 12 + 5 * target.dim
    size = max(target.affordable(_PILOT_WORK, 64, 512), 2 ** int(np.ceil(np.log2(4 * wanted))))
    for _ in range(_MOST_APPROACHES):
        x, log_q = core.draw(uniforms(1, size, core.width, rng), rng)
        log_weights = np.nan_to_num(target.log_density(x) - log_q, nan=-np.inf, neginf=-np.inf)
        if not (alive := np.isfinite(log_weights).sum()):
            continue
        power = flattening(log_weights, min(wanted, alive / 2))
        core = refit(core, x, power * log_weights, rng)
        if power == 1 and alive > wanted:
            break
    return core


def adapt(target: Target, core: Mixture, broad: Mixture, rng: Generator, rounds: int = 12) -> Fit:
    """Draw, weigh and refit until the weights are even or stop improving."""
    size = target.affordable(_PILOT_WORK, 128, 1024)
    size = max(size, min(2 ** int(np.log2(16 * target.dim * len(core) + 1)), 8 * size))
    pool: list[tuple[Mixture, FloatArray, FloatArray]] = []
    best, stalls = None, 0
    # The relative variance at which more final draws cost less than another round does.
    good_enough = float(np.clip(2 * core.work / target.work, 0.16, 0.6))
    for round_ in range(rounds):
        proposal = with_broad(core, broad)
        x, log_q = proposal.draw(uniforms(1, size, proposal.width, rng), rng)
        log_p = target.log_density(x)
        fit = Fit(core, broad, x, log_p - log_q)
        variance = fit.variance

        pool = [*pool[1 - _POOLED_ROUNDS :], (proposal, x, log_p)]
        is_hopeless = target.dim > _MANY and variance > size / 4
        if round_ == 0 and (variance < good_enough or is_hopeless):
            return fit
        points, log_ps = (np.concatenate([entry[i] for entry in pool]) for i in (1, 2))
        if not np.isfinite(log_ps).any():
            return fit
        log_qs = np.array([entry[0].log_density(points) for entry in pool])
        log_counts = np.log([len(entry[1]) for entry in pool])[:, None]
        log_weights = log_ps - log_sum_exp(log_qs + log_counts, axis=0)
        # Earlier draws can show weights that this round's draws happened to miss.
        log_mass = log_sum_exp(log_weights)
        log_excess = log_weights + log_ps - log_qs[-1] - 2 * log_mass
        variance = max(variance, np.expm1(log_sum_exp(log_excess)))

        stalls = 0 if best is None or 1 + variance < 0.85 * (1 + best[0]) else stalls + 1
        if best is None or variance < 1.5 * best[0]:
            best = (min(variance, best[0]) if best else variance, fit)
        if variance < good_enough or stalls >= (2 if best[0] < 3 else 3) or round_ == rounds - 1:
            break

        if round_ and variance > 50 and len(core) > 20:
            break  # tempering will do better than refitting so many components to so few points
        wanted = min(20 + 4 * target.dim, np.isfinite(log_ps).sum() / 3)
        log_weights = log_weights * flattening(log_weights, wanted)
        if round_ > 0 or effective_size(log_weights) > size / 5:
            seeds = np.unique(resample(log_excess, 2 + len(core) // 2, rng))
            core = grown(core, log_weights, points[seeds[np.argsort(-log_excess[seeds])]])
        core = refit(core, points, log_weights, rng)
        if variance < 1:  # a tenth of what the final draws would cost at this variance
            size = max(
                size, 2 ** int(np.log2(np.clip(2500 * variance / sobol_gain(target.dim), 1, 1024)))
            )
        elif variance < _PROMISING:
            size = max(size, min(2 * size, 2048))
        elif round_ % 2:
            size = max(size, min(2 * size, target.affordable(10 * _PILOT_WORK, 256, 8192)))
    assert best is not None
    return best[1]
