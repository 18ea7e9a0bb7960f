"""Straighten funnels and bends: let a few coordinates set the locations and scales of the rest.

The fit matches gradients as well as points. If the rest are normal given the few, the two cancel
each other's noise, so a few thousand correlated draws fix many coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import FloatArray, IntArray
from . import Pullback
from .linear import matched_factor

_REACH, _FAR = 3.0, 30.0  # standard deviations of a parent, at which its two features level off
_INTERACTING = 5  # parents whose products are features
_NEWTON_STEPS = 4
_OUTLYING = 4.0  # times its usual size, beyond which an element counts for no more in a step
_APEX_DOUBT = 0.01
_RIDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Coupling:
    """x = origin + (y + f @ locations) exp(f @ log_scales), for features f of the ``parents``.

    Both tables have shape (feature, coordinate), and are zero for the parents. The scales use the
    leading features only.
    """

    parents: IntArray
    centre: FloatArray
    spread: FloatArray
    origin: FloatArray
    locations: FloatArray
    log_scales: FloatArray

    @classmethod
    def fitted(
        cls, x: FloatArray, gradient: FloatArray, parents: IntArray, own: IntArray | None = None
    ) -> "Coupling":
        """A coordinate that has its ``own`` parents, a row of places among the ``parents``, depends
        on the others only linearly."""
        rest, none = ~np.isin(np.arange(x.shape[1]), parents), np.empty(0)
        origin, spread = rest * x.mean(axis=0), x[:, parents].std(axis=0).clip(1e-150)
        blank = cls(parents, np.median(x[:, parents], axis=0), spread, origin, none, none)
        features = blank._features(x)[0]
        leading = features[:, : 1 + 3 * len(parents)]
        if own is None:
            for_locations, for_scales = _regression(features), _regression(leading)
        else:
            columns = np.hstack([1 + kind * len(parents) + own[rest] for kind in range(3)])
            for_locations = _regression(features, 1 + len(parents), columns[:, own.shape[1] :])
            for_scales = _regression(leading, 1, columns)
        z, gradient = (x - origin)[:, rest], gradient[:, rest]
        sizes = _log_size(z - features @ for_locations(features.T @ z)) - _log_size(gradient)
        log_scales, covariance = for_scales(leading.T @ sizes) / 4, np.zeros((rest.sum(),) * 2)
        reach = z.std(axis=0)
        for remaining in range(_NEWTON_STEPS, -1, -1):
            stretch = np.exp(leading @ log_scales)
            y, slope = z / stretch, gradient * stretch
            if remaining < _NEWTON_STEPS:
                shift = _apex(y + slope @ covariance, stretch, reach)
                origin[rest], z, y = origin[rest] + shift, z - shift, y - shift / stretch
            moments, pulls = features.T @ y, features.T @ slope
            factor = matched_factor(
                y - features @ for_locations(moments + pulls @ covariance), slope
            )
            locations = for_locations(moments + pulls @ (covariance := factor @ factor.T))
            if remaining:
                residual, precision = y - features @ locations, np.linalg.inv(covariance)
                steep, far = (slope @ covariance) * slope, (residual @ precision) * residual
                damping = np.maximum((steep + far).mean(axis=1, keepdims=True) / 2, 1)
                # The Hessian is a normal's, so a heavy tail in one coordinate would overshoot.
                usual = 2 * np.sqrt(covariance.diagonal() * precision.diagonal())
                damping = np.maximum(damping, (np.abs(steep) + np.abs(far)) / (_OUTLYING * usual))
                hessian = 2 * (np.eye(len(factor)) + covariance * precision)
                change = for_scales(
                    np.linalg.solve(hessian, ((steep - far) / damping).T @ leading).T
                )
                log_scales -= change / max(1, 2 * (leading @ change).std(axis=0).max())
        tables = np.zeros((len(locations), len(rest))), np.zeros((len(log_scales), len(rest)))
        tables[0][:, rest], tables[1][:, rest] = locations, log_scales
        return replace(blank, locations=tables[0], log_scales=tables[1])

    def pooled(self, x: FloatArray, groups: IntArray) -> "Coupling":
        """With the same scales for the coordinates in each column of ``groups``, and locations by
        least squares. Within a thin, curved ridge, gradients are too noisy to fit each its own."""
        log_scales = self.log_scales.copy()
        log_scales[:, groups] = np.median(log_scales[:, groups], axis=1, keepdims=True)
        blank = replace(self, log_scales=log_scales, locations=np.zeros(self.locations.shape))
        features = self._features(x)[0][:, : 1 + len(self.parents)]
        moments = features.T @ blank.inverse(x)[:, groups.ravel()]
        blank.locations[: len(moments), groups.ravel()] = _regression(features)(moments)
        return blank

    @property
    def work(self) -> float:
        return len(self.origin) * (12 + len(self.locations) / 5) + 10 * len(self.locations)

    def forward(self, y: FloatArray) -> tuple[FloatArray, FloatArray, Pullback]:
        features, back = self._features(y)
        leading = len(self.log_scales)
        stretch = np.exp(features[:, :leading] @ self.log_scales)
        z = (y + features @ self.locations) * stretch

        def pullback(slope: FloatArray) -> FloatArray:
            stretched = slope * stretch
            by_feature = stretched @ self.locations.T
            by_feature[:, :leading] += (slope * z + 1) @ self.log_scales.T
            stretched[:, self.parents] += back(by_feature)
            return stretched

        return z + self.origin, features[:, :leading] @ self.log_scales.sum(axis=1), pullback

    def inverse(self, x: FloatArray) -> FloatArray:
        features = self._features(x)[0]
        stretch = np.exp(features[:, : len(self.log_scales)] @ self.log_scales)
        return (x - self.origin) / stretch - features @ self.locations

    def _features(self, x: FloatArray) -> tuple[FloatArray, Pullback]:
        """A constant; the parents, plain and squashed; and the latter's squares and products."""
        count, (i, j) = len(self.parents), self._pairs
        z = ((x.take(self.parents, axis=1) - self.centre) / self.spread).clip(-1e15, 1e15)
        far, near = (1 / np.sqrt(1 + np.square(z) / reach**2) for reach in (_FAR, _REACH))
        squashed = z * near
        first, second = squashed[:, : len(i)] @ i, squashed[:, : len(i)] @ j

        def pullback(slope: FloatArray) -> FloatArray:
            direct, own, squared = (slope[:, 1 + k * count : 1 + (k + 1) * count] for k in range(3))
            own, paired = own + 2 * squared * squashed, slope[:, 1 + 3 * count :]
            own[:, : len(i)] += (paired * second) @ i.T + (paired * first) @ j.T
            return (direct * (far * far * far) + own * (near * near * near)) / self.spread

        parts = [np.ones((len(x), 1), x.dtype), z * far, squashed, squashed**2, first * second]
        return np.concatenate(parts, axis=1), pullback

    @cached_property
    def _pairs(self) -> list[FloatArray]:
        """Matrices that pick out the first and the second parent of each product."""
        picks = np.eye(min(len(self.parents), _INTERACTING), dtype=self.spread.dtype)
        return [picks[:, side] for side in np.triu_indices(len(picks), 1)]


def _apex(y: FloatArray, stretch: FloatArray, reach: FloatArray) -> FloatArray:
    """Where each coordinate would lie if its scale shrank to nothing, as in a funnel's neck.

    That is its slope in 1 / ``stretch``, held back to about ``reach`` if the scale hardly varies.
    """
    inverse, others = (each - each.mean(axis=0) for each in (1 / stretch, stretch))
    inverse -= others * (inverse * others).sum(axis=0) / (np.square(others).sum(axis=0) + 1e-300)
    doubt = _APEX_DOUBT * y.var(axis=0) / (reach**2 + 1e-300)
    return np.nan_to_num((inverse * y).mean(axis=0) / (inverse.var(axis=0) + doubt))


def _regression(
    features: FloatArray, shared: int | None = None, own: IntArray | None = None
) -> Callable[[FloatArray], FloatArray]:
    """Gives coefficients from the products of features and responses. Each response takes the
    first ``shared`` features, and its row of ``own``."""
    ridge = _RIDGE * len(features) * np.diag(np.arange(features.shape[1]) > 0)
    gram = features.T @ features + ridge
    inverse = np.linalg.inv(gram[:shared, :shared])
    if own is None:
        return lambda moments: inverse @ moments
    through, rows = inverse @ gram[:shared], np.arange(len(own))[:, None]
    inverses = np.linalg.inv((gram - gram[:, :shared] @ through)[own[:, :, None], own[:, None]])

    def coefficients(moments: FloatArray) -> FloatArray:
        left, table = moments - through.T @ moments[:shared], np.zeros(moments.shape)
        table[own, rows] = np.einsum("rij,rj->ri", inverses, left[own, rows])
        table[:shared] = inverse @ moments[:shared] - through @ table
        return table

    return coefficients


def _log_size(x: FloatArray) -> FloatArray:
    return np.asarray(np.log(x**2 + 0.3 * np.median(x**2, axis=0) + 1e-300))
