"""Small blocks that are independent given the other coordinates, each integrated by itself.

Every block has its own importance sample on Sobol points, and one of those is picked by its weight.
The blocks' errors then add, where one joint sample would have them multiply.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from math import lgamma
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array
from scipy.special import ndtri

from ...arrays import FloatArray, log_normalise, log_sum_exp
from ...model.reduction import embedded
from ...model.simplify import independent_blocks
from ...model.target import Target
from ...numerics.maps.bend import Bend
from ...numerics.maps.coupling import Coupling
from ...numerics.mixture import Mixture
from ...numerics.mixture_fit import refit
from ...numerics.points import centre_and_scale, flattening, uniforms
from ...numerics.sparsity import adder
from .conditional import Conditional, Given

_MOST_ROUNDS = 40
_SETTLED = 3.0  # the log ratio of the largest weight to the cap
_WIDTH = 0.8  # of the t densities with two degrees of freedom, in standard deviations
_QUIET = 0.3  # the variance of the log weights that more points aim below
_CAREFUL_PILOT = 2048  # points of the fit that all others start from
_MOST_POINTS = 2048
_LESSONS, _OUTER_DRAWS, _PICKS = 4, 512, 4
_LEARNT_POINTS = 256  # the fewest for a fit that is not improved at each outer point
_NEAR = 8.0  # the log ratio of the largest weight to the least that a fit learns from
_BATCH_ELEMENTS = 200_000

type _Fit = tuple[FloatArray, FloatArray]  # means (point, block, size), and factors


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocks(Conditional):
    """``inner`` runs block by block. ``members`` has shape (factor, block).

    Each outer point's fit is ``start`` carried through a ``coupling``, or else improved afresh.
    """

    members: csr_array
    start: _Fit
    points: int
    pilot: int
    coupling: Coupling | None = None
    bend: Bend = field(default_factory=Bend)

    @classmethod
    def of(cls, whole: Target, rng: Generator) -> "Blocks | None":
        if whole.factors is None or not (blocks := independent_blocks(whole)).size:
            return None
        (count, size), inner = blocks.shape, blocks.ravel()
        members = whole.factors.scopes[:, inner] @ adder(np.arange(len(inner)) // size, count).T > 0
        centre, scale = (
            a.reshape(1, count, size)
            for a in centre_and_scale(whole.draw_starts(256, rng)[:, inner])
        )
        start = centre, scale[..., None] * np.eye(size)
        return cls(
            whole=whole,
            inner=inner,
            members=members.astype(float),
            start=start,
            points=64,
            pilot=64 if size <= 3 else 128,
        )

    def learnt(self, x: FloatArray, rng: Generator) -> tuple[Self, Mixture]:
        """With fits that follow the outer coordinates, and a mixture for those.

        ``x`` are rough draws of the whole. Each round's fit picks better ones for the next.
        """
        levels, found = self.whole.levels[self.outer], self._following(x)
        core = refit(Mixture.around(self.lower(x), levels), self.lower(x), np.zeros(len(x)), rng)
        for _ in range(_LESSONS):
            outer, log_q = core.draw(uniforms(1, _OUTER_DRAWS, core.width, rng), rng)
            points = embedded(outer, self.outer)
            parts = [
                found._picked(own, found._fitted(own), rng, _PICKS)
                for own in np.array_split(points, _OUTER_DRAWS // 8)
            ]
            values, log_picked, _ = map(np.concatenate, zip(*parts, strict=True))
            x = self._joined(points, values)
            log_weights = self.whole.log_density(x[::_PICKS]) - log_picked[:, 0] - log_q
            if np.isfinite(log_weights := np.fmax(log_weights, -np.inf)).mean() < 1 / 2:
                break
            power = flattening(log_weights, _OUTER_DRAWS / 3)
            core = refit(core, outer, power * log_weights, rng)
            is_near = power * (log_weights - log_weights.max()) > -_NEAR
            found = self._following(x[is_near.repeat(_PICKS)])
            if power == 1:
                break
        return found, core

    def _following(self, x: FloatArray) -> Self:
        gradient = np.nan_to_num(self.whole.gradient(x)[1], posinf=0, neginf=0)
        coupling = Coupling.fitted(x, gradient, np.flatnonzero(self.outer))
        coupling = coupling.pooled(x, self.inner.reshape(self.start[0].shape[1:]))
        y = coupling.inverse(x)[:, self.inner].reshape(len(x), *self.start[0].shape[1:])
        y = (y - (mean := y.mean(axis=0))).transpose(1, 2, 0)
        axes, spreads, white = np.linalg.svd(y / np.sqrt(len(x)), full_matrices=False)
        bend = Bend.fitted(white * np.sqrt(len(x)))
        bend = replace(bend, spreads=_WIDTH * bend.spreads)
        start = mean[None], (axes * spreads[:, None])[None]
        return replace(self, start=start, points=_LEARNT_POINTS, coupling=coupling, bend=bend)

    @property
    def action(self) -> str:
        _, count, size = self.start[0].shape
        return f"with {self.points} points for each of {count:,} independent blocks of {size}"

    @property
    def fit_work(self) -> float:
        return (3 * self.pilot * (self.coupling is None) + self.points) * self._point_work

    @property
    def draw_work(self) -> float:
        return self.points * self._point_work

    @property
    def chunk(self) -> int:
        return max(_BATCH_ELEMENTS // (len(self.inner) * self.pilot), 1)

    def started_at(self, x: FloatArray) -> Self:
        if self.coupling:
            return self
        fit = replace(self, pilot=_CAREFUL_PILOT)._fitted(embedded(x, self.outer))
        return replace(self, start=fit) if all(np.isfinite(part).all() for part in fit) else self

    def refined(self, noise: float, x: FloatArray, rng: Generator) -> Self | None:
        wanted = self.points * (4 if noise > 4 * _QUIET else 2)
        return replace(self, points=wanted) if noise > _QUIET and wanted <= _MOST_POINTS else None

    def given(self, points: FloatArray) -> Given:
        mean, factor = fit = self._fitted(points) if self.outer.any() else self.start

        def draw(copies: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
            parts = (self._picked(points, fit, rng)[:2] for _ in range(copies))
            values, log_q = map(np.hstack, zip(*parts, strict=True))
            return values, log_q

        def log_density(values: FloatArray) -> FloatArray:
            """As if each value had been one of the points, and had been picked."""
            values = values.reshape(*values.shape[:2], *mean.shape[1:]).transpose(0, 2, 3, 1)
            noise = self.bend.inverse(np.linalg.solve(factor, values - mean[..., None]))
            _, log_p, log_weights = self._weighed(points, fit, noise)
            totals = np.logaddexp(trial()[2][..., None], log_weights - np.log(self.points))
            return (log_p - totals).sum(axis=1)

        trial = cache(lambda: self._picked(points, fit, np.random.default_rng(0)))
        return Given(
            lambda: (np.nan_to_num(trial()[0][:, 0]), -trial()[1][:, 0]), draw, log_density
        )

    def _picked(
        self, points: FloatArray, fit: _Fit, rng: Generator, picks: int = 1
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Inner values and their effective log density, by point and pick; and each block's log
        integral."""
        noise = self._noise(len(points), self.points, rng)
        values, log_p, log_weights = self._weighed(points, fit, noise)
        edges = np.exp(log_normalise(log_weights)).cumsum(axis=2)
        levels = rng.random((*edges.shape[:2], picks, 1))
        chosen = (edges[:, :, None, :-1] < levels).sum(axis=3)
        values = np.take_along_axis(values, chosen[:, :, None], axis=3).transpose(0, 3, 1, 2)
        log_integrals = log_sum_exp(log_weights) - np.log(self.points)
        log_q = np.take_along_axis(log_p, chosen, axis=2) - log_integrals[..., None]
        return values.reshape(len(points), picks, -1), log_q.sum(axis=1), log_integrals

    def _fitted(self, points: FloatArray) -> _Fit:
        """Match moments to weights that are capped, so that several points count in each round."""
        mean, factor = (np.repeat(part, len(points), axis=0) for part in self.start)
        if self.coupling:
            ends = (
                self._joined(points, (mean + step).reshape(len(mean), 1, -1)) for step in (0, 1)
            )
            low, high = (
                self.coupling.forward(y)[0][:, self.inner].reshape(mean.shape) for y in ends
            )
            return low, (high - low)[..., None] * factor
        size, rows, rng = mean.shape[2], np.arange(len(points)), np.random.default_rng(0)
        counted, calm = max(3 * size + 2, self.pilot // 16), np.zeros(mean.shape[:2])
        for _ in range(_MOST_ROUNDS):
            noise = self._noise(1, self.pilot, rng)
            logs = self._weighed(points[rows], (mean[rows], factor[rows]), noise)[2]
            cap = np.partition(logs, -counted, axis=2)[:, :, -counted, None]
            weights = np.exp(log_normalise(np.minimum(logs, np.maximum(cap, -1e300) + 2)))
            weights = np.where(is_lost := np.isnan(weights), 1 / self.pilot, weights)[:, :, None]
            shift = (noise * weights).sum(axis=3, keepdims=True)
            scatter = ((noise - shift) * weights) @ (noise - shift).swapaxes(2, 3)
            # Stretched along the step, a fit that is still travelling does not shrink too soon.
            scatter += shift @ shift.swapaxes(2, 3) / 2
            is_settled = (logs.max(axis=2) - cap[:, :, 0] < _SETTLED) | is_lost[:, :, 0]
            # A settled fit moves only as far as its points can be trusted.
            effective = 1 / np.square(weights).sum(axis=3, keepdims=True)
            trust = np.where(is_settled[:, :, None, None], effective / (effective + size**2), 0.95)
            level = np.where(is_settled, 1, np.einsum("pbii->pb", scatter).clip(1e-4, size) / size)
            scatter = trust * _WIDTH**2 * scatter + (1 - trust) * level[:, :, None, None] * np.eye(
                size
            )
            mean[rows] += (factor[rows] @ (trust * shift))[..., 0]
            factor[rows] = factor[rows] @ np.linalg.cholesky(scatter)
            calm[rows] += is_settled
            if not len(rows := rows[calm[rows].min(axis=1) < 2]):
                break
        return mean, factor

    def _weighed(
        self, points: FloatArray, fit: _Fit, noise: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The values; and their log densities and weights, with shape (point, block, draw)."""
        assert self.whole.factors is not None
        values = fit[0][..., None] + fit[1] @ self.bend.forward(noise)
        trials = values.transpose(0, 3, 1, 2).reshape(len(points), noise.shape[3], -1)
        log_p = self.whole.factors.evaluate(self._joined(points, trials), False) @ self.members
        log_p = log_p.reshape(*trials.shape[:2], -1).swapaxes(1, 2)
        log_volume = np.linalg.slogdet(fit[1]).logabsdet[..., None] + self.bend.log_volume
        half = noise.shape[2] / 2
        log_q = (
            lgamma(1 + half)
            - half * np.log(2 * np.pi)
            - (1 + half) * np.log1p(np.square(noise).sum(axis=2) / 2)
        )
        return values, log_p, log_p + log_volume - log_q

    def _noise(self, count: int, size: int, rng: Generator) -> FloatArray:
        """Student t draws of two degrees, with shape (count, block, coordinate, size)."""
        _, blocks, width = self.start[0].shape
        u = (
            uniforms(count * blocks, size, width + 1, rng)
            .swapaxes(1, 2)
            .reshape(count, blocks, -1, size)
        )
        return ndtri(u[:, :, 1:]) / np.sqrt(-np.log(u[:, :, :1]))

    @property
    def _point_work(self) -> float:
        assert self.whole.factors is not None
        return self.whole.factors.work + 60 * len(self.inner)
