"""Choose the coordinates that a coupling lets set the locations and scales of the others."""

import numpy as np

from ...arrays import FloatArray, IntArray
from .linear import Linear

_MOST_SHARED, _OWN = 24, 2  # parents of all the rest, or else of each one
_WEAK = 0.2  # the gain from a further shared parent, over that from the first, that is too little
_LEAST_GAIN = 0.01


def candidates(
    x: FloatArray, gradient: FloatArray, linear: Linear
) -> list[tuple[float, IntArray, IntArray | None]]:
    """The gain that each choice promises, its parents, and each coordinate's own; best first.

    A few that are shared suit the scales of a hierarchy. Any number, of which each coordinate has
    its own, suit local scales and the curved ridges within groups.
    """
    gains = _pair_gains(x, gradient, linear)
    shared = _greedily(gains, _MOST_SHARED, _WEAK * float(gains.sum(axis=1).max()))
    found: list[tuple[float, IntArray, IntArray | None]] = [
        (float(np.delete(gains[shared], shared, axis=1).sum()), shared, None)
    ]
    if len(many := _greedily(gains, len(gains), _LEAST_GAIN)) > len(shared) + _OWN:
        own = np.argsort(-gains[many], axis=0, kind="stable")[:_OWN]
        promise = np.delete(np.take_along_axis(gains[many], own, axis=0), many, axis=1).sum()
        found.append((float(promise), many, own.T))
    return sorted(found, key=lambda each: -each[0])


def _pair_gains(x: FloatArray, gradient: FloatArray, linear: Linear) -> FloatArray:
    """The divergence that each coordinate, by row, would explain in each other one.

    ``linear`` is the fit to these points that is to be improved on.
    """
    covariance, precision = linear.factor @ linear.factor.T, linear.whitener.T @ linear.whitener
    x = x - linear.mean
    pull, squashed = x @ precision, _standardised(np.tanh(_standardised(x) / 2))
    squares = squashed**2 - 1
    squares = _standardised(squares - squashed * (squashed * squares).mean(axis=0))
    information = 2 * (1 + covariance.diagonal() * precision.diagonal())
    gains = _explained(squashed, (gradient @ covariance) * gradient - pull * x) / information
    gains += _explained(squares, gradient + pull) / (4 * precision.diagonal())
    np.fill_diagonal(gains, 0)
    return np.nan_to_num(gains)


def _greedily(gains: FloatArray, most: int, least: float) -> IntArray:
    """A parent is itself left as it is, so it forfeits what other parents would explain in it."""
    net, parents = gains.sum(axis=1), list[int]()
    while len(parents) < min(most, len(net) - 1) and (net.max() > least or not parents):
        parents.append(best := int(net.argmax()))
        net -= gains[best] + gains[:, best]
        net[best] = -np.inf
    return np.array(parents)


def _explained(predictors: FloatArray, responses: FloatArray) -> FloatArray:
    """The squared slope of each response in each standardised predictor, less its noise."""
    limit = 8 * np.abs(responses).mean(axis=0)
    responses = responses.clip(-limit, limit)
    slopes = predictors.T @ responses / len(responses)
    return np.asarray((slopes**2 - 4 * responses.var(axis=0) / len(responses)).clip(0))


def _standardised(x: FloatArray) -> FloatArray:
    return np.asarray((x - x.mean(axis=0)) / x.std(axis=0).clip(1e-150))
