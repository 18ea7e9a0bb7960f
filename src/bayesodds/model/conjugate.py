"""Integrate out gamma, beta and Dirichlet variables whose children are conjugate to them.

The other terms are evaluated with each such variable at a reference value. Its integral is that
times a ratio of gamma functions, which needs only the prior's parameters and the children's totals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, gammaln

from ..arrays import FloatArray, IntArray, log_normalise
from ..numerics.sparsity import adder, components
from ..words import counted
from .reduction import Reduction, embedded, exact_marginal
from .target import Factors, Target

_LOG_RANGE = 290.0  # within which the whole density neither overflows nor is held at its limit
_LARGEST_SHAPE = 1e9  # beyond which the whole density has too few digits to be compared
_LEAST_LOG = -1e4  # of a draw, far below anything that a float can hold
_DEAREST = 200  # evaluations of the density, which is about what a quadrature for a draw takes
_BATCH_ELEMENTS = 200_000


class Posterior(Protocol):
    """Of one variable at a batch of points. Its *units* are independent, and its coordinates have
    shape (point, unit, coordinate)."""

    @property
    def reference(self) -> FloatArray:
        """Coordinates at which the children's densities keep their digits."""

    @property
    def log_ratios(self) -> FloatArray:
        """For each unit, its children's mean density over the prior, over that at the reference."""

    def draw(self, rng: Generator) -> tuple[FloatArray, FloatArray]:
        """Coordinates, and each unit's log density there, which is NaN at an extreme draw."""


@dataclass(frozen=True, eq=False)
class Conjugate:
    """``variables`` has the coordinates of each, with a row for each unit, and ``posteriors`` takes
    whole points. ``others`` is the factors without those variables' own terms."""

    variables: tuple[IntArray, ...]
    posteriors: Callable[[FloatArray], list[Posterior]]
    others: Callable[[FloatArray, bool], FloatArray]
    work: float


@dataclass(frozen=True, eq=False)
class Rates:
    """A gamma prior on r, under a likelihood r ** counts * exp(-r * exposure).

    The coordinate is log r, or its asinh if it ``is_stretched``.
    """

    shape: FloatArray
    scale: FloatArray
    counts: FloatArray
    exposure: FloatArray
    is_stretched: bool

    @property
    def reference(self) -> FloatArray:
        return self._held(self._log_reference)[0]

    @property
    def log_ratios(self) -> FloatArray:
        logs = _log_rising(self.shape, self.counts) - self.shape * self._log_gain
        logs += self.counts * (self._log_scale - self._log_reference)
        logs += self.exposure * np.exp(self._log_reference) - self._held(self._log_reference)[1]
        return np.where((self.shape > 0) & (self.scale > 0), logs, -np.inf)

    def draw(self, rng: Generator) -> tuple[FloatArray, FloatArray]:
        standard = _log_gamma_draws(shape := self.shape + self.counts, rng)
        logs = standard + self._log_scale
        coordinates, log_jacobian = self._held(logs.clip(_LEAST_LOG))
        log_q = shape * standard - np.exp(standard) - gammaln(shape) + log_jacobian
        is_moderate = (np.abs(logs) < _LOG_RANGE) & (shape < _LARGEST_SHAPE)
        return coordinates, np.where(is_moderate, log_q, np.nan)

    @cached_property
    def _log_gain(self) -> FloatArray:
        """The posterior's rate over the prior's."""
        return np.logaddexp(0, np.log(self.exposure.clip(0)) + np.log(self.scale))

    @cached_property
    def _log_scale(self) -> FloatArray:
        return np.log(self.scale) - self._log_gain

    @cached_property
    def _log_reference(self) -> FloatArray:
        logs = np.log1p(self.shape + self.counts) + self._log_scale
        return np.nan_to_num(logs).clip(-_LOG_RANGE, _LOG_RANGE)

    def _held(self, logs: FloatArray) -> tuple[FloatArray, FloatArray | float]:
        """The coordinates, and the log of the logs' slope in them."""
        if self.is_stretched:
            return np.arcsinh(logs)[..., None], np.log(np.hypot(1, logs))
        return logs[..., None], 0.0


@dataclass(frozen=True, eq=False)
class Shares:
    """A Dirichlet prior on p, under a likelihood p ** counts, with the categories last.

    The coordinates are centred logs without the last. A beta variable has its log odds instead, or
    their asinh if it ``is_stretched``.
    """

    concentrations: FloatArray
    counts: FloatArray
    is_beta: bool
    is_stretched: bool

    @property
    def reference(self) -> FloatArray:
        return np.zeros(self.counts[..., 1:].shape)

    @property
    def log_ratios(self) -> FloatArray:
        total = self.counts.sum(axis=-1)
        logs = _log_rising(self.concentrations, self.counts).sum(axis=-1)
        logs += total * np.log(self.counts.shape[-1])
        logs -= _log_rising(self.concentrations.sum(axis=-1), total)
        return np.where((self.concentrations > 0).all(axis=-1), logs, -np.inf)

    def draw(self, rng: Generator) -> tuple[FloatArray, FloatArray]:
        shapes = self.concentrations + self.counts
        logs, total = log_normalise(_log_gamma_draws(shapes, rng)), shapes.sum(axis=-1)
        log_q = (shapes * logs - gammaln(shapes)).sum(axis=-1) + gammaln(total)
        log_q[(logs.min(axis=-1) < -_LOG_RANGE) | (total > _LARGEST_SHAPE)] = np.nan
        logs = logs.clip(_LEAST_LOG)
        centred = (logs - logs.mean(axis=-1, keepdims=True))[..., :-1]
        if not self.is_beta:
            return centred, log_q + np.log(logs.shape[-1])
        if self.is_stretched:
            return np.arcsinh(2 * centred), log_q + np.log(np.hypot(1, 2 * centred[..., 0]))
        return 2 * centred, log_q


def integrate_conjugate(whole: Target) -> Reduction | None:
    """None if the graph proves no variable to be conjugate, or if its children's totals take far
    longer than the density, whose equal rows may have been merged."""
    if whole.factors is None or (found := whole.factors.conjugate(whole.smooth)) is None:
        return None
    if found.work > _DEAREST * whole.factors.work:
        return None
    latent = np.concatenate([own.ravel() for own in found.variables])
    kept, scopes = ~np.isin(np.arange(whole.dim), latent), whole.factors.scopes
    count, groups, of_latent = components(scopes[:, latent])
    is_first = np.isin(latent, np.concatenate([own[:, 0] for own in found.variables]))
    by_group, by_unit = adder(groups, count), adder(of_latent[is_first], count)

    def evaluate(x: FloatArray, smoothed: bool) -> FloatArray:
        posteriors = found.posteriors(points := embedded(x, kept))
        for own, posterior in zip(found.variables, posteriors, strict=True):
            points[:, own] = posterior.reference
        ratios = np.hstack([posterior.log_ratios for posterior in posteriors])
        return np.asarray(found.others(points, smoothed) @ by_group.T + ratios @ by_unit.T)

    def restore(x: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        points, log_q = embedded(x, kept), np.zeros(len(x))
        for own, posterior in zip(found.variables, found.posteriors(points), strict=True):
            points[:, own], logs = posterior.draw(rng)
            log_q += logs.sum(axis=1)
        return points, whole.log_density(points) - log_q

    work = whole.factors.work + found.work
    factors = Factors(evaluate, (by_group @ scopes)[:, kept] > 0, work)
    chunk = int(np.clip(_BATCH_ELEMENTS / (scopes.shape[0] + work / 50), 1, 4096))
    action = f"Integrated {counted(len(latent), 'conjugate coordinate')} by algebra"
    target = exact_marginal(whole, kept, factors, chunk)
    return Reduction(action, whole, target, lambda x: x[..., kept], restore)


def _log_rising(a: FloatArray, n: FloatArray) -> FloatArray:
    """log Γ(a + n) - log Γ(a), in a form that keeps its digits however large a is."""
    return np.where(n > 0, gammaln(n) - betaln(a, n), 0.0)


def _log_gamma_draws(shape: FloatArray, rng: Generator) -> FloatArray:
    """Which do not underflow, however small the shape is."""
    shape = np.where(shape > 0, shape, 1.0).clip(1e-290, 1e290)
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape
