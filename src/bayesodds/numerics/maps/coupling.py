"""Straighten funnels and bends: let a few coordinates set the locations and scales of the rest.

The fit matches gradients as well as points. If the rest are normal given the few, the two cancel
each other's noise, so a few thousand correlated draws fix many coefficients.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import FloatArray, IntArray
from . import Pullback
from .linear import Linear, matched_factor

_REACH, _FAR = 3.0, 30.0  # standard deviations of a parent, at which its two features level off
_MOST_PARENTS, _INTERACTING = 24, 5
_WEAK = 0.2  # the gain from a further parent, over that from the first, which is not worth it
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
    def fitted(cls, x: FloatArray, gradient: FloatArray, linear: Linear) -> "Coupling":
        """``linear`` is the fit to these points that is to be improved on."""
        parents, none = _parents(x, gradient, linear), np.empty(0)
        rest = ~np.isin(np.arange(x.shape[1]), parents)
        origin, spread = rest * x.mean(axis=0), x[:, parents].std(axis=0).clip(1e-150)
        blank = cls(parents, np.median(x[:, parents], axis=0), spread, origin, none, none)
        features = blank._features(x)[0]
        leading = features[:, : 1 + 3 * len(parents)]
        for_locations, for_scales = _regression(features), _regression(leading)
        z, gradient = (x - origin)[:, rest], gradient[:, rest]
        sizes = _log_size(z - features @ (for_locations @ z)) - _log_size(gradient)
        log_scales, covariance = for_scales @ sizes / 4, np.zeros((rest.sum(),) * 2)
        for remaining in range(_NEWTON_STEPS, -1, -1):
            stretch = np.exp(leading @ log_scales)
            y, slope = z / stretch, gradient * stretch
            if remaining < _NEWTON_STEPS:
                shift = _apex(y + slope @ covariance, stretch, z.std(axis=0))
                origin[rest], z, y = origin[rest] + shift, z - shift, y - shift / stretch
            rough = features @ (for_locations @ (y + slope @ covariance))
            factor = matched_factor(y - rough, slope)
            step = slope @ (covariance := factor @ factor.T)
            locations = for_locations @ (y + step)
            if remaining:
                residual, precision = y - features @ locations, np.linalg.inv(covariance)
                steep, far = step * slope, (residual @ precision) * residual
                damping = np.maximum((steep + far).mean(axis=1, keepdims=True) / 2, 1)
                # The Hessian is a normal's, so a heavy tail in one coordinate would overshoot.
                usual = 2 * np.sqrt(covariance.diagonal() * precision.diagonal())
                damping = np.maximum(damping, (np.abs(steep) + np.abs(far)) / (_OUTLYING * usual))
                hessian = 2 * (np.eye(len(factor)) + covariance * precision)
                change = np.linalg.solve(hessian, (for_scales @ ((steep - far) / damping)).T).T
                log_scales -= change / max(1, 2 * (leading @ change).std(axis=0).max())
        tables = np.zeros((len(locations), len(rest))), np.zeros((len(log_scales), len(rest)))
        tables[0][:, rest], tables[1][:, rest] = locations, log_scales
        return replace(blank, locations=tables[0], log_scales=tables[1])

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
        plain, count = (x[:, self.parents] - self.centre) / self.spread, len(self.parents)
        plain = _FAR * np.tanh(plain / _FAR)
        squashed, (i, j) = _REACH * np.tanh(plain / _REACH), self._pairs
        first, second = squashed @ i, squashed @ j

        def pullback(slope: FloatArray) -> FloatArray:
            _, direct, own, paired = np.split(slope, [1, 1 + count, 1 + 2 * count], axis=1)
            own = own + (paired * second) @ i.T + (paired * first) @ j.T
            total = direct + own * (1 - np.square(squashed / _REACH))
            return total * (1 - np.square(plain / _FAR)) / self.spread

        return np.hstack([np.ones((len(x), 1)), plain, squashed, first * second]), pullback

    @cached_property
    def _pairs(self) -> list[FloatArray]:
        """Matrices that pick out the first and the second parent of each product."""
        count = len(self.parents)
        pairs = np.triu_indices(min(count, _INTERACTING), 1)
        return [np.eye(count)[:, np.r_[np.arange(count), side]] for side in pairs]


def _parents(x: FloatArray, gradient: FloatArray, linear: Linear) -> IntArray:
    """Greedily, by the divergence that each would explain in the others' scales and locations."""
    covariance, precision = linear.factor @ linear.factor.T, linear.whitener.T @ linear.whitener
    x = x - linear.mean
    pull, squashed = x @ precision, _standardised(np.tanh(_standardised(x) / 2))
    squares = squashed**2 - 1
    squares = _standardised(squares - squashed * (squashed * squares).mean(axis=0))
    information = 2 * (1 + covariance.diagonal() * precision.diagonal())
    gains = _explained(squashed, (gradient @ covariance) * gradient - pull * x) / information
    gains += _explained(squares, gradient + pull) / (4 * precision.diagonal())
    np.fill_diagonal(gains, 0)
    # A parent is itself left as it is, so it forfeits what the other parents would explain in it.
    net, parents, least = np.nan_to_num(gains).sum(axis=1), list[int](), -1.0
    while len(parents) < min(_MOST_PARENTS, len(net) - 1) and net.max() > least:
        least = max(least, _WEAK * net.max())
        parents.append(best := int(net.argmax()))
        net -= np.nan_to_num(gains[best] + gains[:, best])
        net[best] = -np.inf
    return np.array(parents)


def _apex(y: FloatArray, stretch: FloatArray, reach: FloatArray) -> FloatArray:
    """Where each coordinate would lie if its scale shrank to nothing, as in a funnel's neck.

    That is its slope in 1 / ``stretch``, held back to about ``reach`` if the scale hardly varies.
    """
    inverse, others = (each - each.mean(axis=0) for each in (1 / stretch, stretch))
    inverse -= others * (inverse * others).sum(axis=0) / (np.square(others).sum(axis=0) + 1e-300)
    doubt = _APEX_DOUBT * y.var(axis=0) / (reach**2 + 1e-300)
    return np.nan_to_num((inverse * y).mean(axis=0) / (inverse.var(axis=0) + doubt))


def _explained(predictors: FloatArray, responses: FloatArray) -> FloatArray:
    """The squared slope of each response in each standardised predictor, less its noise."""
    limit = 8 * np.abs(responses).mean(axis=0)
    responses = responses.clip(-limit, limit)
    slopes = predictors.T @ responses / len(responses)
    return np.asarray((slopes**2 - 4 * responses.var(axis=0) / len(responses)).clip(0))


def _standardised(x: FloatArray) -> FloatArray:
    return np.asarray((x - x.mean(axis=0)) / x.std(axis=0).clip(1e-150))


def _regression(features: FloatArray) -> FloatArray:
    """The matrix that gives coefficients from responses."""
    ridge = _RIDGE * len(features) * np.diag(np.arange(features.shape[1]) > 0)
    return np.linalg.solve(features.T @ features + ridge, features.T)


def _log_size(x: FloatArray) -> FloatArray:
    return np.asarray(np.log(x**2 + 0.3 * np.median(x**2, axis=0) + 1e-300))
