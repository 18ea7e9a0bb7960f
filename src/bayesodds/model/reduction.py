"""A target over fewer coordinates that has the same integral, and the way back from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray, Gradient
from ..numerics.points import centre_and_scale
from .target import Block, Factors, Prior, Redraw, Target
from .undefined import Undefined

_STEP = 1e-6  # of a forward difference, relative to the coordinate's scale
_FEW_COLOURS = 6  # whose differences take less time than it does to derive a gradient
_MOST_ROWS = 1024  # whose differences are taken together


@dataclass(frozen=True, eq=False)
class Reduction:
    """``target`` is ``whole`` integrated over some coordinates, which ``project`` takes out.

    ``restore(x, rng)`` draws those given ``x``. It returns points of ``whole``, and the log of
    their density there over the density of the draw. Where the reduction is exact, that ratio is
    ``target.log_density(x)`` whatever was drawn, which is how it is checked.
    """

    action: str
    whole: Target
    target: Target
    project: Callable[[FloatArray], FloatArray]
    restore: Callable[[FloatArray, Generator], tuple[FloatArray, FloatArray]]

    def with_redraws(self) -> "Reduction":
        """With the whole prior's moves, each made from a restored point."""
        if not (self.whole.prior and self.target.prior):
            return self

        def moved(move: Redraw, x: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
            new, log_ratio = move(self.restore(x, rng)[0], rng)
            return self.project(new), log_ratio

        moves = tuple(partial(moved, move) for move in self.whole.prior.redraws)
        return replace(
            self, target=replace(self.target, prior=replace(self.target.prior, redraws=moves))
        )


def embedded(x: np.ndarray, kept: BoolArray, others: FloatArray | float = 0.0) -> FloatArray:
    """Whole points with ``x`` in the ``kept`` coordinates."""
    points = np.empty((len(x), len(kept)))
    points[...] = others
    points[:, kept] = x
    return points


def marginal(
    whole: Target,
    kept: BoolArray,
    log_density: Callable[[FloatArray], FloatArray],
    work: float,
    chunk: int,
) -> Target:
    """A target over the ``kept`` coordinates, with as much of the description as carries over."""
    starts, prior = whole.branch_starts, whole.prior
    return Target(
        log_density,
        None,
        lambda size, rng: whole.draw_starts(size, rng)[:, kept],
        whole.levels[kept],
        work=work,
        chunk=chunk,
        blocks=blocks_within(whole.blocks, kept),
        prior=prior and _marginal_prior(prior, kept),
        branch_starts=starts and (lambda rng: starts(rng)[:, kept]),
        has_steps=whole.has_steps,
    )


@dataclass(frozen=True, eq=False)
class Tangent:
    """A cheaper gradient than differences give. It is NaN where it cannot be had."""

    logp_and_grad: Gradient
    work: float
    chunk: int


def exact_marginal(
    whole: Target, kept: BoolArray, factors: Factors, chunk: int, tangent: Tangent | None = None
) -> Target:
    """The same from its factors, with a gradient by differences: one for each colour. That of
    ``tangent`` replaces it if it costs much less."""

    def unguarded(x: FloatArray, smoothed: bool = False) -> FloatArray:
        pieces = [factors.evaluate(x[i : i + chunk], smoothed) for i in range(0, len(x), chunk)]
        return np.concatenate(pieces)

    undefined = Undefined(unguarded)

    def evaluate(x: FloatArray, smoothed: bool) -> FloatArray:
        return undefined.as_zero(x, unguarded(x, smoothed))

    target = marginal(whole, kept, lambda x: evaluate(x, False).sum(axis=1), factors.work, chunk)
    colours = np.where(target.smooth, factors.colours, -1)
    members = np.unique(colours[colours >= 0])[:, None] == colours
    scopes, boundaries = factors.scopes.astype(float), _boundaries_within(whole, kept)

    @cache
    def spread() -> FloatArray:
        return centre_and_scale(target.draw_starts(64, np.random.default_rng(0)))[1]

    def by_colour(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        steps = (x + _STEP * np.minimum(spread(), 1 + np.abs(x))) - x
        points = np.concatenate([x[None], x + steps * members[:, None]])
        values = evaluate(points.reshape(-1, target.dim), True).reshape(*points.shape[:2], -1)
        gradient = np.zeros(x.shape)
        for own, moved in zip(members, values[1:], strict=True):
            gradient[:, own] = ((moved - values[0]) @ scopes)[:, own] / steps[:, own]
        return values[0].sum(axis=1), gradient

    def by_tangent(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        assert tangent is not None
        log, gradient = tangent.logp_and_grad(x)
        if (lost := ~np.isfinite(log + gradient.sum(axis=1))).any():
            log[lost], gradient[lost] = by_colour(x[lost])
        return log, gradient

    cost, function, rows = 1.0 + len(members), by_colour, _MOST_ROWS
    if (
        tangent
        and target.smooth.all()
        and cost > _FEW_COLOURS
        and 2 * tangent.work < cost * factors.work
    ):
        cost, function, rows = tangent.work / factors.work, by_tangent, tangent.chunk

    def logp_and_grad(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        parts = [function(x[i : i + rows].astype(float)) for i in range(0, len(x), rows)]
        log, gradient = map(np.concatenate, zip(*parts, strict=True))
        added, slope = boundaries[1](x) if boundaries else (0.0, 0.0)
        return log + added, gradient + slope

    return replace(
        target,
        logp_and_grad=logp_and_grad,
        gradient_cost=cost,
        factors=replace(factors, evaluate=evaluate),
        boundaries=boundaries,
        undefined=undefined,
    )


def blocks_within(blocks: tuple[Block, ...], kept: BoolArray) -> tuple[Block, ...]:
    """The blocks' ``kept`` coordinates, numbered among those."""
    place = np.cumsum(kept) - 1
    return tuple(
        replace(b, index=place[b.index[own]], shape=b.shape if own.all() else ())
        for b in blocks
        if (own := kept[b.index]).any()
    )


def _boundaries_within(whole: Target, kept: BoolArray) -> tuple[BoolArray, Gradient] | None:
    if whole.boundaries is None or not whole.boundaries[0][kept].any():
        return None
    scope, function = whole.boundaries

    def within(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        value, gradient = function(embedded(x, kept))
        return value, gradient[:, kept]

    return scope[kept], within


def _marginal_prior(prior: Prior, kept: BoolArray) -> Prior:
    def weighted(size: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
        x, log_weights = prior.weighted(size, rng)
        return x[:, kept], log_weights

    return replace(
        prior,
        draw=lambda size, rng: prior.draw(size, rng)[:, kept],
        weighted=weighted,
        marginal=lambda wanted: prior.marginal(embedded(wanted[None], kept)[0] > 0),
        redraws=(),
    )
