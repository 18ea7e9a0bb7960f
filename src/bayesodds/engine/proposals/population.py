"""Many Markov chains at once, which run in the coordinates that their own draws have taught."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray, Gradient, IntArray
from ...model.target import Target
from ...numerics.annealing import hamiltonian_steps, quickest, tuned_angle
from ...numerics.maps.linear import Linear
from ...numerics.points import centre_and_scale, flattening, resample
from ..run import in_parts
from .adaptive import Fit
from .transport import Transport

FIRST_CHAINS = 64
_COOLING = 2.5  # the least factor by which the inverse temperature grows
_MOST_STAGES, _MOST_RUNS = 60, 300
_COOLING_STEPS = 24  # at each temperature
_MOST_DRAWS = 4096
_DRIFT = 0.75  # standard deviations, which is four standard errors of a change in a mean
_STEPS_A_STATE = 8  # at most, however short the steps are
_SPACING = 1.3  # time between the states that are kept, where the target's scale is 1
_STEEPEST = 1e4  # times the usual slope, beyond which one would swamp a fit
_STRAYS = 10.0  # standard deviations of log density below the median, at which a chain is stuck


@dataclass(frozen=True, eq=False)
class Population:
    """``x`` has the latest states, with shape (state, chain, coordinate)."""

    x: FloatArray
    transport: Transport
    angle: float = 0.5

    @classmethod
    def from_prior(cls, target: Target, rng: Generator) -> "Population | None":
        """Cooled from a normal as broad as the prior, with resampling. It cools faster than the
        weights allow, since only its end matters. None if no draw has any density."""
        centre, scale = centre_and_scale(target.draw_starts(256, rng))
        start, beta = Linear(centre, np.diag(scale)), 0.0
        x = start.forward(rng.standard_normal((FIRST_CHAINS, target.dim)))[0]
        found = cls(x[None], Transport((start,)))

        def tempered(x: FloatArray) -> tuple[FloatArray, FloatArray]:
            (log, gradient), z = target.gradient(x), (x - centre) / scale
            log = beta * log - (1 - beta) * np.square(z).sum(axis=1) / 2
            return log, beta * gradient - (1 - beta) * z / scale

        for stage in range(_MOST_STAGES, -1, -1):
            x = found.x[-1]
            gap = (1 - beta) * (target.gradient(x)[0] + np.square(start.inverse(x)).sum(axis=1) / 2)
            if not (alive := np.isfinite(gap)).any():
                return None
            fraction = flattening(gap, alive.sum() / 2)
            beta = min(max(beta + fraction * (1 - beta), _COOLING * beta, stage == 0), 1.0)
            x = x[alive][resample(fraction * gap[alive], len(x), rng)]
            cooled = replace(target, logp_and_grad=tempered)
            found = found._brief_run(cooled, x, np.arange(0), rng, _COOLING_STEPS)
            if beta == 1:
                break
        return found._settled(target, rng)

    @classmethod
    def from_fit(cls, target: Target, fit: Fit, rng: Generator) -> "Population":
        """From a mixture's weighted draws, in the coordinates of its heaviest component."""
        top = fit.core.log_weights.argmax()
        whitening = Transport((Linear(fit.core.means[top], fit.core.factors[top]),))
        return cls(fit.points(FIRST_CHAINS, rng)[None], whitening)._settled(target, rng)

    @classmethod
    def from_draws(cls, target: Target, x: FloatArray, rng: Generator) -> "Population":
        """From points that follow the target or one like it, with a transport fitted to them."""
        x = x[np.linspace(0, len(x) - 1, min(len(x), _MOST_DRAWS)).astype(int)]
        x = np.resize(x, (FIRST_CHAINS, max(len(x) // FIRST_CHAINS, 4), target.dim)).swapaxes(0, 1)
        found = cls(x, Transport(()))._refitted(target)
        whitened = found.transport.pulled_back(target.gradient)
        y, angle = tuned_angle(whitened, found.transport.lower(x[-1]), found.angle, rng)
        moved = cls(found.transport.lift(y)[0][None], found.transport, angle)
        settled = moved._settled(target, rng)
        has_drifted = _has_drifted(settled.x[-1], np.concatenate(x).mean(axis=0))
        return settled if has_drifted else replace(found, angle=angle)

    def advanced(
        self, target: Target, chains: int, states: int, news: FloatArray, rng: Generator
    ) -> "Population":
        """With so many new states from so many chains, and a transport fitted to those.

        Some of the chains start from ``news``. None starts far below the others, where a mode of
        no mass would hold it.
        """
        x = self.x[::-1].reshape(-1, target.dim)[: 2 * chains]
        log = np.fmax(target.gradient(x)[0], -1e300)
        (centre,), (scale,) = centre_and_scale(log[:, None])
        x = np.r_[rng.permutation(news)[: chains // 16], x[log > centre - _STRAYS * scale]]
        found = self._moved(target, np.resize(x, (chains, target.dim)), states, rng)
        return found._refitted(target)

    def _refitted(self, target: Target) -> "Population":
        scales = np.zeros(target.dim, dtype=bool)
        for block in target.blocks if target.has_funnels else ():
            scales[block.index] = block.constrained
        slopes = self._slopes(target.gradient)
        hubs = target.as_factors.hubs
        return replace(self, transport=self.transport.refitted(self.x, slopes, scales, hubs))

    def _settled(self, target: Target, rng: Generator) -> "Population":
        """Run on until no coordinate's mean is far from where it was half of the time ago."""
        found, means = self, [self.x[-1].mean(axis=0)]
        for _ in range(_MOST_RUNS):
            hubs = target.as_factors.hubs[: None if len(means) > 3 else 0]
            found = found._brief_run(target, found.x[-1], hubs, rng)
            means.append(found.x[-1].mean(axis=0))
            if len(means) > 3 and not _has_drifted(found.x[-1], means[len(means) // 2 - 1]):
                break
        return found

    def _brief_run(
        self, target: Target, x: FloatArray, hubs: IntArray, rng: Generator, most: float = np.inf
    ) -> "Population":
        """Just long enough for the states to be whitened, in at ``most`` about so many steps."""
        states = max(3, 3 * x.shape[1] // len(x))
        found = self._moved(target, x, states, rng, min(most / states, _STEPS_A_STATE))
        return replace(
            found, transport=Transport.rough(found.x, found._slopes(target.gradient), hubs)
        )

    def _moved(
        self,
        target: Target,
        x: FloatArray,
        states: int,
        rng: Generator,
        longest: float = _STEPS_A_STATE,
    ) -> "Population":
        y = self.transport.lower(x)
        whitened = quickest(self.transport.pulled_back(target.gradient), y)
        y, angle = tuned_angle(whitened, y, self.angle, rng)
        gap = int(np.clip(round(_SPACING / angle), 1, max(longest, 1)))

        def run(y: FloatArray, rng: Generator) -> list[FloatArray]:
            steps = hamiltonian_steps(whitened, y, np.ones(gap * states), angle, rng)
            return [self.transport.lift(y)[0] for y, _, _ in islice(steps, gap, None, gap)]

        work = target.gradient_cost * target.work + 2 * self.transport.work
        return Population(
            np.hstack(in_parts(run, y, work, gap * states, rng)), self.transport, angle
        )

    def _slopes(self, logp_and_grad: Gradient) -> FloatArray:
        gradient = logp_and_grad(self.x.reshape(-1, self.x.shape[2]))[1]
        gradient = np.nan_to_num(gradient, posinf=0, neginf=0)
        limit = _STEEPEST * np.quantile(np.abs(gradient), 0.9, axis=0) + 1e-300
        return gradient.clip(-limit, limit).reshape(self.x.shape)


def _has_drifted(x: FloatArray, earlier_mean: FloatArray) -> bool:
    return bool((np.abs(x.mean(axis=0) - earlier_mean) > _DRIFT * x.std(axis=0)).any())
