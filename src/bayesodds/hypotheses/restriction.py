"""Restrict a target to a region, however far out or thin, so that the usual search can cover it.

The integrand is cut off exactly. Only the gradient is smooth: it adds a soft indicator whose
boundaries are made steeper, one by one, until the optima lie inside.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray
from ..model.half_space import HalfSpace
from ..model.target import STEPPED, Prior, Target
from ..numerics.lbfgs import Optima, lbfgs
from ..numerics.points import centre_and_scale
from .space import Space, with_factor
from .statements.algebra import composed
from .statements.region import Region

_ROUNDS = 16
_SLACK = 0.27  # the slope of a log sigmoid one unit inside its boundary
_RELEVANT = 15.0  # log density below the best optimum


@dataclass(frozen=True, eq=False)
class Restriction:
    """``sharpness`` is the steepness of each of the region's boundaries in the smooth stand-in."""

    space: Space
    region: Region
    sharpness: FloatArray

    @classmethod
    def of(cls, space: Space, region: Region, typical: FloatArray) -> "Restriction":
        """With boundaries a third as thick as the spread of these points."""
        margins = np.nan_to_num(region.margins(space.elements(typical)[0])[0])
        return cls(space, region, 3 / centre_and_scale(margins)[1])

    def holds(self, x: FloatArray) -> BoolArray:
        return self.region.holds(self.space.elements(x)[0])

    def softly(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.region.softly(self.region.margins(self.space.elements(x)[0])[0], self.sharpness)

    @property
    def touched(self) -> BoolArray:
        """The coordinates that the region's boundaries can depend on."""
        return self.space.behind(self.region.used)

    @property
    def half_space(self) -> HalfSpace | None:
        """The region, if the graph proves it to be one side of a plane."""
        space, touched = self.space, self.touched
        is_smooth = touched.any() and space.target.smooth[touched].all()
        if not (self.region.is_linear and is_smooth and space.is_affine(touched)):
            return None
        origin = np.zeros((1, space.target.dim))
        offset, pullback = composed(self.region.margins, space.elements)(origin)
        return HalfSpace(pullback(np.ones((1, 1)))[0], offset.item())

    @property
    def target(self) -> Target:
        whole = self.space.target
        is_smooth = whole.smooth[self.touched].all()

        def factor(x: FloatArray, smoothed: bool) -> FloatArray:
            if smoothed:
                return np.zeros(len(x)) if is_smooth else self.softly(x)[0]
            return np.where(self.holds(x), 0.0, -np.inf)

        def restricted(prior: Prior) -> Prior:
            def weighted(size: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
                x, log_weights = prior.weighted(size, rng)
                return x, log_weights + factor(x, False)

            return replace(prior, weighted=weighted, is_target=False)

        return replace(
            whole,
            log_density=self._log_density,
            logp_and_grad=self._logp_and_grad,
            work=whole.work + 10 * len(self.sharpness),
            prior=whole.prior and restricted(whole.prior),
            boundaries=(self.touched, self._soft_indicator) if is_smooth else None,
            **with_factor(whole, self.touched, factor, self.half_space),
        )

    def witness(self, rng: Generator) -> FloatArray | None:
        """A point of the region at which the density is above zero, if one can be found."""
        x = self.space.scattered(rng)
        if not np.isfinite(heights := self._log_density(x)).any():
            for _, ends, _ in self._sharpenings(x, rng, hurry=3):
                if np.isfinite(heights := self._log_density(x := ends.x)).any():
                    break
        return x[heights.argmax()] if np.isfinite(heights).any() else None

    def sharpened(self, typical: FloatArray, rng: Generator, space: Space) -> Target | None:
        """The target with a logp_and_grad whose optima are inside, and starts that are inside too.

        It is over ``space``, of which this restriction's own may be a metered copy. None if the
        density seems to be zero throughout the region.
        """
        whole, sharpness = space.target, self.sharpness.copy()
        x = np.concatenate([typical, self.space.scattered(rng)])
        # Each alternative is searched alone, since a search of them all can overlook some.
        pieces = [(self.region.piece(i), own) for i, own in enumerate(self.region.pieces)]
        found = []
        for region, own in pieces or [(self.region, list(range(len(sharpness))))]:
            if last := replace(self, region=region, sharpness=self.sharpness[own])._inside(x, rng):
                sharpness[own] = np.maximum(sharpness[own], last[0])
                found.append(last[1:])
        if not found:
            return None if self.witness(rng) is None else replace(self, space=space).target
        optima, scales = map(np.concatenate, zip(*found, strict=True))
        best = np.array(
            [x[0] + whole.smooth * scale[0] * rng.normal(0, 0.3, whole.dim) for x, scale in found]
        )
        copied = self.touched | ~whole.smooth
        # With no optimiser to take them there, nearly all starts must begin in the region.
        share = 0.4 if whole.smooth.all() else 0.9

        def draw_starts(size: int, rng: Generator) -> FloatArray:
            x, rows = whole.draw_starts(size, rng), rng.integers(len(optima), size=size)
            near = optima[rows] + (whole.levels <= 0) * scales[rows] * rng.normal(size=x.shape)
            moved = (rng.random(size) < share) & ~self.holds(x)
            return np.where(moved[:, None] & copied, near, x)

        def branch_starts(rng: Generator) -> FloatArray:
            return np.r_[best, whole.branch_starts(rng)] if whole.branch_starts else best

        steeper = replace(self, space=space, sharpness=sharpness).target
        return replace(steeper, draw_starts=draw_starts, branch_starts=branch_starts)

    def _inside(
        self, x: FloatArray, rng: Generator
    ) -> tuple[FloatArray, FloatArray, FloatArray] | None:
        """The steepest boundaries that have optima inside, and those, best first, with scales."""
        found = None
        for steeper, ends, relevant in self._sharpenings(x, rng, hurry=1):
            rows = np.flatnonzero(relevant & np.isfinite(self._log_density(ends.x)))
            rows = rows[np.argsort(-ends.value[rows])]
            found = (steeper.sharpness, ends.x[rows], ends.scale[rows]) if len(rows) else found
        return found

    def _log_density(self, x: FloatArray) -> FloatArray:
        log, inside = np.full(len(x), -np.inf), self.holds(x)
        if inside.any():
            log[inside] = self.space.target.log_density(x[inside])
        return log

    def _logp_and_grad(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        log, gradient = self.space.target.gradient(x)
        soft, slope = self._soft_indicator(x)
        return log + soft, gradient + slope

    def _soft_indicator(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        margins, pullback = composed(self.region.margins, self.space.elements)(x)
        soft, slopes = self.region.softly(margins, self.sharpness)
        return soft, np.nan_to_num(pullback(slopes * self.sharpness))

    def _sharpenings(
        self, x: FloatArray, rng: Generator, hurry: float
    ) -> Iterator[tuple["Restriction", Optima, BoolArray]]:
        """Optimise from some of ``x``, and again with steeper boundaries while optima that matter
        are outside or barely inside. Each round also says which optima matter."""
        whole, current = self.space.target, self
        if not whole.dim:
            return
        count = whole.affordable(3e6, 4, 16)
        scale, order = centre_and_scale(x)[1], np.argsort(-self.softly(x)[0])
        x = x[np.r_[order[:count], rng.choice(len(x), count)]]
        for round_ in range(_ROUNDS):
            ends = lbfgs(current._logp_and_grad, current._hopped(x, rng), scale, max_steps=40)
            x, relevant = ends.x, ends.value > ends.value.max() - _RELEVANT
            yield current, ends, relevant
            # Only the hurried search for any point inside has a use for the low optima.
            rows = relevant if hurry == 1 else np.isfinite(ends.value)
            slopes = current.softly(x)[1][rows].max(axis=0, initial=0)
            if slopes.max(initial=0) < _SLACK:
                return
            outside = hurry * min(3 * 1.5**round_, 20)
            factor = np.select([slopes > 0.5, slopes > _SLACK], [outside, 2.5], 1.0)
            current = replace(current, sharpness=current.sharpness * factor)

    def _hopped(self, x: FloatArray, rng: Generator) -> FloatArray:
        """Climb in the discrete coordinates, by changing one at a time at random."""
        whole, rows = self.space.target, np.arange(len(x))
        if not len(discrete := np.flatnonzero(~whole.smooth)):
            return x
        value = self._logp_and_grad(x)[0]
        for _ in range(min(20 + 4 * len(discrete), 200)):
            trial, columns = x.copy(), rng.choice(discrete, len(x))
            levels = whole.levels[columns]
            stepped = x[rows, columns] + rng.normal(size=len(x)) * 0.2 ** rng.uniform(0, 3, len(x))
            trial[rows, columns] = np.where(
                levels == STEPPED, stepped, rng.integers(levels.clip(1))
            )
            new_value = self._logp_and_grad(trial)[0]
            x, value = np.where((new_value > value)[:, None], trial, x), np.fmax(new_value, value)
        return x
