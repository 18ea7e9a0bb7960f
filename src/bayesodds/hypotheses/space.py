"""A target together with the quantities that statements are about."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, vstack

from ..arrays import BoolArray, FloatArray
from ..model.conjugate import Conjugate
from ..model.half_space import HalfSpace
from ..model.linear import LatentNormal
from ..model.reduction import embedded, marginal
from ..model.target import Factors, Target
from ..numerics.points import centre_and_scale
from .statements.algebra import Map, composed


@dataclass(frozen=True, eq=False)
class Space:
    """``elements`` maps the target's points to the statements' elements.

    ``scopes`` has a row for each element, with the coordinates that it can depend on. ``is_affine``
    says whether the graph proves all the elements to be affine in some coordinates.
    """

    target: Target
    elements: Map
    scopes: csr_array
    is_affine: Callable[[BoolArray], bool] = lambda mask: False

    def behind(self, used: Sequence[int]) -> BoolArray:
        """The coordinates that these elements can depend on."""
        return self.scopes[np.array(used, dtype=int)].sum(axis=0) > 0

    def scattered(self, rng: Generator) -> FloatArray:
        """Draws like the prior's, of which the later half are spread up to four times as wide."""
        x = self.target.draw_starts(self.target.affordable(1e7, 64, 512), rng)
        centre = centre_and_scale(x)[0]
        stretch = np.linspace(-2, 4, len(x)).clip(1)[:, None]
        return np.where(self.target.levels <= 0, centre + stretch * (x - centre), x)


def with_factor(
    target: Target,
    scope: BoolArray,
    factor: Callable[[FloatArray, bool], FloatArray],
    half_space: HalfSpace | None = None,
) -> dict[str, Any]:
    """The structure of ``target`` with one more factor, as fields to replace.

    No coordinate in its ``scope`` counts as normal or conjugate any more, unless the factor is the
    indicator of a ``half_space`` and normal coordinates are to be integrated by algebra.
    """
    factors = target.factors
    if factors is None:
        return {}

    def joined(
        evaluate: Callable[[FloatArray, bool], FloatArray], is_cut: bool = False
    ) -> Callable[[FloatArray, bool], FloatArray]:
        return lambda x, smoothed: np.c_[
            evaluate(x, smoothed), np.zeros(len(x)) if is_cut else factor(x, smoothed)
        ]

    def latent_normal(allowed: BoolArray, exact: bool) -> LatentNormal | None:
        found = target.latent_normal(allowed, True) if half_space and exact else None
        is_cut = bool(found and half_space and half_space.slopes[found.latent].any())
        if not (found := found if is_cut else target.latent_normal(allowed & ~scope, exact)):
            return None
        rows = vstack([found.linear.matrix, csr_array((1, len(found.linear.column)))], format="csr")
        return replace(
            found,
            others=joined(found.others, is_cut),
            linear=replace(found.linear, matrix=rows),
            half_space=half_space if is_cut else None,
        )

    def conjugate(allowed: BoolArray) -> Conjugate | None:
        found = factors.conjugate(allowed & ~scope)
        return found and replace(found, others=joined(found.others))

    scopes = vstack([factors.scopes, csr_array(scope[None])], format="csr")
    work = factors.work + 20 * scope.sum()
    return {
        "factors": Factors(joined(factors.evaluate), scopes, work, conjugate),
        "latent_normal": latent_normal,
    }


def substituted(
    space: Space,
    kept: BoolArray,
    coupled: BoolArray,
    embed: Map,
    log_volume: Callable[[FloatArray, bool], tuple[FloatArray, FloatArray]],
) -> Space:
    """The space of the ``kept`` coordinates. ``embed`` works out the others from those ``coupled``.

    ``embed`` gives NaN where there is no such point. ``log_volume(x, True)`` is a term to add at
    whole points, and its gradient; with False the gradient is not used.
    """

    def volume(points: FloatArray, smoothed: bool) -> FloatArray:
        log = log_volume(points, False)[0] + np.zeros(len(points))
        return np.where((log < np.inf) & ~np.isnan(points).any(axis=1), log, -np.inf)

    whole = replace(space.target, **with_factor(space.target, coupled | ~kept, volume))

    def log_density(x: FloatArray) -> FloatArray:
        points = embed(x)[0]
        log = volume(points, False)
        if (found := log > -np.inf).any():
            log[found] += whole.log_density(points[found])
        return log

    def logp_and_grad(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        points, pullback = embed(x)
        lost = np.isnan(points).any(axis=1)
        log, gradient = whole.gradient(points := np.nan_to_num(points))
        added, slope = log_volume(points, True)
        log, gradient = log + added, gradient + slope
        return np.where((log < np.inf) & ~lost, log, -np.inf), pullback(gradient)

    def narrowed(scopes: csr_array) -> csr_array:
        solved = csr_array((scopes[:, ~kept].sum(axis=1) > 0)[:, None])
        return (scopes + solved @ csr_array(coupled[None]))[:, kept] > 0

    def through(function: Any) -> Any:
        return function and (lambda x, *arguments: function(embed(x)[0], *arguments))

    def latent_normal(allowed: BoolArray, exact: bool) -> LatentNormal | None:
        found = whole.latent_normal(embedded(allowed[None], kept)[0] > 0, exact)

        def pullback(x: FloatArray, slopes: FloatArray) -> FloatArray:
            assert found is not None
            points, back = embed(x)
            return back(found.pullback(points, slopes) + log_volume(points, True)[1])

        return found and replace(
            found,
            pullback=pullback,
            limits=found.limits[kept],
            latent=(np.cumsum(kept) - 1)[found.latent],
            **{
                name: through(getattr(found, name))
                for name in ("multipliers", "others", "nonlinear")
            },
        )

    def conjugate(allowed: BoolArray) -> Conjugate | None:
        found = whole.as_factors.conjugate(embedded(allowed[None], kept)[0] > 0)
        return found and replace(
            found,
            variables=tuple((np.cumsum(kept) - 1)[own] for own in found.variables),
            posteriors=through(found.posteriors),
            others=through(found.others),
        )

    factors = whole.factors
    target = replace(
        marginal(whole, kept, log_density, whole.work, whole.chunk),
        logp_and_grad=logp_and_grad,
        factors=factors
        and Factors(through(factors.evaluate), narrowed(factors.scopes), factors.work, conjugate),
        latent_normal=latent_normal,
        prior=None,
    )
    return Space(target, composed(space.elements, embed), narrowed(space.scopes))
