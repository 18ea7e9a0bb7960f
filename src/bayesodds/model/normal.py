"""Integrate out the coordinates in which the log density is quadratic."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray, IntArray
from ..numerics.cholesky import Cholesky
from ..numerics.least_squares import StiffSystem
from ..numerics.sparsity import adder, components
from ..words import counted
from .half_space import Margin
from .linear import Gram, LatentNormal
from .reduction import Reduction, Tangent, embedded, exact_marginal
from .target import Factors, Target

LOG_2PI = float(np.log(2 * np.pi))
_LEAST_PIVOT = 1e-8  # below this, rounding in the normal equations reaches the sixth decimal
_RIDGE = 1e-14  # relative, and little more than rounding: it lets a stiff matrix be factorised
_LARGEST_SUM = 1e7  # of squares, from which the minimum can be had by subtraction
_LARGEST_RESIDUAL = 1e22  # sum of squares, beyond which residuals are rounding noise
_MOST_STIFF_ENTRIES = 100_000
_MOST_WORK = 3e10
_BATCH_ELEMENTS = 200_000


def variable_numbers(target: Target) -> IntArray:
    """The number of each coordinate's block."""
    numbers = np.zeros(target.dim, dtype=int)
    for number, block in enumerate(target.blocks):
        numbers[block.index] = number
    return numbers


def integrate_normal(whole: Target, allowed: BoolArray) -> Reduction | None:
    """None if the graph proves no ``allowed`` coordinate to be normal given the rest."""
    if whole.factors is None or (found := whole.latent_normal(allowed, True)) is None:
        return None
    integral = _NormalIntegral(whole, found)
    if integral.work > _MOST_WORK:
        return None
    kept, scopes = integral.kept, whole.factors.scopes
    factors = Factors(integral.evaluate, (integral.by_group @ scopes)[:, kept] > 0, integral.work)
    if found.half_space:  # its boundary is integrated over with the rest
        target = exact_marginal(replace(whole, boundaries=None), kept, factors, integral.chunk)
    else:
        target = exact_marginal(whole, kept, factors, integral.chunk, integral.tangent)
    action = f"Integrated {counted(len(found.latent), 'normal coordinate')} by algebra"
    action += ", on one side of a plane" * bool(found.half_space)
    return Reduction(action, whole, target, lambda x: x[..., kept], integral.restore)


@dataclass(frozen=True, eq=False)
class _Solution:
    """At a batch of points. Where it is ``stiff``, the normal equations cannot be trusted."""

    multipliers: FloatArray
    cholesky: Cholesky
    diagonal: FloatArray
    whitened: FloatArray
    constant: FloatArray
    stiff: BoolArray


class _NormalIntegral:
    """Factors that share a latent coordinate merge into one group."""

    def __init__(self, whole: Target, found: LatentNormal) -> None:
        assert whole.factors is not None
        self.whole = whole
        self.terms, self.pattern = found.ordered(variable_numbers(whole))
        terms = self.terms
        self.kept = ~np.isin(np.arange(whole.dim), terms.latent)
        count, groups, own = components(whole.factors.scopes[:, terms.latent])
        self.by_group, self.by_latent = adder(groups, count), adder(own, count)
        self.by_row = adder(groups[terms.factor], count)
        self.last_group = groups[-1]
        self.groups = np.unique(np.r_[groups[terms.factor], own])
        if self.pattern.work > _MOST_WORK:
            self.work = self.pattern.work
            return
        self.gram = Gram(terms.left, terms.right, self.pattern, weighted=False)
        residuals = (len(self.groups) > 1) * 2 * (terms.left.matrix.nnz + terms.right.matrix.nnz)
        self.work = terms.work + self.gram.work + self.pattern.work + residuals
        widest = self.pattern.ends[-1] + terms.work / 10 + self.gram.work / 20 + residuals / 4
        self.chunk = int(np.clip(_BATCH_ELEMENTS / widest, 1, 4096))

    def evaluate(self, x: FloatArray, smoothed: bool) -> FloatArray:
        points = embedded(x, self.kept)
        return self._logs(points, self._solve(points), smoothed)

    @property
    def tangent(self) -> Tangent:
        """By Fisher's identity, the slope is that of the log density's mean over the latent
        coordinates, with their distribution held as it is."""
        terms, size = self.terms, len(self.terms.latent)
        count = int(self.pattern.probes.max()) + 1

        def logp_and_grad(x: FloatArray) -> tuple[FloatArray, FloatArray]:
            solution = self._solve(points := embedded(x, self.kept))
            units = np.broadcast_to(np.eye(count)[:, self.pattern.probes], (len(x), count, size))
            roots = np.zeros((len(x), 1 + count, size + 1))
            roots[:, :, :-1] = solution.cholesky.backward(np.hstack([solution.whitened, units]))
            roots[:, 0, -1] = 1
            slopes = self.gram.mean_slopes(solution.multipliers, roots)
            slopes[: terms.linear.totals.shape[0]] += terms.linear.totals @ roots[:, 0].T
            gradient = terms.pullback(points, slopes)
            log = self._logs(points, solution, True).sum(axis=1)
            return np.where(solution.stiff, np.nan, log), gradient[:, self.kept]

        moments = min(self.pattern.ends[-1] + size, 5 * size + size**2 / 30)
        work = self.work + 6 * terms.work + count * (self.pattern.solve_work + 4 * moments)
        chunk = int(max(4 * _BATCH_ELEMENTS // (count * moments), 1))
        return Tangent(logp_and_grad, work + 2 * self.gram.work, chunk)

    def _logs(self, points: FloatArray, solution: _Solution, smoothed: bool) -> FloatArray:
        terms = self.terms
        multipliers, cholesky = solution.multipliers, solution.cholesky
        logs = self.by_latent @ (LOG_2PI / 2 - cholesky.log_diagonal.T)
        origin = np.zeros((len(terms.latent), len(points)))
        offsets = self.by_group @ terms.linear.at(multipliers, origin)
        direct = ~(np.abs(solution.constant) < _LARGEST_SUM) | (len(self.groups) > 1)
        heights = solution.constant + np.square(solution.whitened[:, 0]).sum(axis=1) / 2
        logs[self.groups[0]] += np.where(direct, 0, heights)
        stiff = solution.stiff.copy()
        if (direct := direct | stiff).any():
            mode, own = cholesky.backward(solution.whitened)[direct, 0].T, multipliers[:, direct]
            products = terms.left.at(own, mode) * terms.right.at(own, mode)
            logs[:, direct] += self.by_row @ products + self.by_group @ terms.linear.at(
                own, mode, 0
            )
            # Where stiff rows contradict each other, rounding is nothing beside their misfit.
            rounding = _RIDGE * (solution.diagonal[direct] * mode.T**2).sum(axis=1)
            stiff[direct] &= ~(-products.sum(axis=0) > _LARGEST_SUM + 1e4 * rounding)
        if stiff.any():
            logs[:, stiff] = self._stiff(multipliers[:, stiff])[0]
        if margin := self._margin(points, solution, stiff):
            logs[self.last_group] += margin.log_probability
        return (logs + offsets + self.by_group @ terms.others(points, smoothed).T).T

    def restore(self, x: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        points, latent = embedded(x, self.kept), self.terms.latent
        noise = rng.standard_normal((len(x), len(latent)))
        log_q, stiff = -(np.square(noise) + LOG_2PI).sum(axis=1) / 2, np.zeros(len(x), dtype=bool)
        # With nothing kept, one factorisation serves every draw.
        step = self.chunk if self.kept.any() else len(x)
        for rows in np.split(np.arange(len(x)), range(step, len(x), step)):
            solution = self._solve(points[rows if self.kept.any() else rows[:1]])
            own = noise[rows].reshape(len(solution.stiff), -1, len(latent))
            draws = solution.cholesky.backward(solution.whitened + own)
            points[rows[:, None], latent] = draws.reshape(len(rows), -1)
            log_q[rows] += solution.cholesky.log_diagonal.sum(axis=1)
            stiff[rows] = solution.stiff
            if len(at := np.flatnonzero(stiff[rows])):
                multipliers = solution.multipliers[:, at % len(solution.stiff)]
                points[rows[at, None], latent] = self._stiff(multipliers, rng)[1].T
            if margin := self._margin(embedded(x[rows], self.kept), solution, solution.stiff):
                points[rows[:, None], latent], added = margin.truncated(
                    points[rows][:, latent], rng
                )
                log_q[rows] += added
        # The whole density cannot be evaluated to any accuracy at a stiff or extreme point.
        stiff |= (np.abs(points) > self.terms.limits).any(axis=1)
        return points, np.where(stiff, np.nan, self.whole.log_density(points) - log_q)

    def _margin(self, points: FloatArray, solution: _Solution, stiff: BoolArray) -> Margin | None:
        """At points whose latent coordinates are zero."""
        if (plane := self.terms.half_space) is None:
            return None
        cholesky, slopes = solution.cholesky, plane.slopes[self.terms.latent]
        whitened = cholesky.forward(np.broadcast_to(slopes, solution.whitened.shape))
        mode, pull = cholesky.backward(np.hstack([solution.whitened, whitened])).swapaxes(0, 1)
        if stiff.any():
            multipliers = solution.multipliers[:, stiff]
            mode[stiff] = self._stiff(multipliers)[1].T
            pull[stiff] = self._stiff(multipliers, load=slopes)[1].T
        return Margin(slopes, points @ plane.slopes + plane.offset, mode, pull)

    def _solve(self, points: FloatArray) -> _Solution:
        terms, multipliers = self.terms, self.terms.multipliers(points)
        hessian, slope, constant = self.gram(multipliers)
        slope = (
            slope + terms.linear.pullback(multipliers, np.ones((len(terms.linear), len(points)))).T
        )
        hessian[:, self._diagonal] *= 1 + _RIDGE
        cholesky = Cholesky(self.pattern, -hessian)
        stiff = (cholesky.least_pivot < _LEAST_PIVOT) | ~(np.abs(constant) < _LARGEST_RESIDUAL)
        whitened, diagonal = cholesky.forward(slope[:, None]), -hessian[:, self._diagonal]
        return _Solution(multipliers, cholesky, diagonal, whitened, constant, stiff)

    @cached_property
    def _diagonal(self) -> IntArray:
        return self.pattern.position(*[np.arange(len(self.terms.latent))] * 2)

    def _stiff(
        self, multipliers: FloatArray, rng: Generator | None = None, load: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Each group's log integral, and the mode or with ``rng`` a draw, with the batch last.

        Given a ``load``, the mode is that of the covariance times it.
        """
        terms, count = self.terms, multipliers.shape[1]
        size, (rows, columns) = len(terms.latent), terms.right.places
        if not terms.squares or len(rows) > _MOST_STIFF_ENTRIES:
            return np.full((self.by_row.shape[0], count), np.nan), np.full((size, count), np.nan)
        left, right = (
            adder(each.places[0], len(each)) @ np.abs(each.entries(multipliers))
            for each in (terms.left, terms.right)
        )
        entries = terms.right.entries(multipliers) * np.sqrt(2 * np.nan_to_num(left / right))[rows]
        offsets, is_offset = np.zeros((len(terms.right), count)), columns == size
        offsets[rows[is_offset]] = entries[is_offset]
        offsets += rng.standard_normal(offsets.shape) if rng else 0.0
        slope = terms.linear.pullback(multipliers, np.ones((len(terms.linear), count)))
        if load is not None:
            offsets, slope = 0 * offsets, 0 * slope + load[:, None]
        found = self._system.solve(entries[~is_offset].T, offsets.T, slope.T)
        residuals, mode, logs = (each.T for each in found)
        tilt = self.by_latent @ (slope * mode)
        # The sum of squares in two ways, which differ only if stiff rows contradict each other.
        squares = self.by_row @ np.square(residuals), self.by_row @ (residuals * offsets) + tilt
        volumes = self.by_row @ logs[:-size] + self.by_latent @ (logs[-size:] + LOG_2PI / 2)
        return volumes + tilt - np.maximum(squares[0], np.abs(squares[1])) / 2, mode

    @cached_property
    def _system(self) -> StiffSystem:
        right = self.terms.right
        rows, columns = right.places
        return StiffSystem(
            rows[columns < right.size], columns[columns < right.size], (len(right), right.size)
        )
