"""Make marginals normal, along the coordinates or along the most skewed directions.

A skewed marginal, or the edge of a region, costs a fixed factor in each direction that has one.
The components of a mixture would have to multiply to follow them, where these maps only add.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from ...arrays import FloatArray
from ..points import effective_size, shares
from . import Pullback
from .linear import Linear

_REACH, _BINS, _FINE = 4.0, 40, 4  # normal scores span ± this, in bins that are each cut up again
_STEP = 2 * _REACH / _BINS / _FINE
_TAIL = 2.0  # the normal score from which a tail may be stretched
_PENALTIES = 10.0 ** np.arange(-1, 8)
_FEWEST = 3.0  # effective draws in a bin whose width is believed
_ROTATIONS = 40


@dataclass(frozen=True, eq=False)
class Warp:
    """Interpolates ``table``, of shape (coordinate, normal score), and goes on straight beyond."""

    table: FloatArray

    @classmethod
    def fitted(cls, x: FloatArray, log_weights: FloatArray, independence: float = 1) -> "Warp":
        """From smoothed quantiles of points that each count as ``independence`` of a draw."""
        weights, edges = shares(log_weights), ndtr(np.linspace(-_REACH, _REACH, _BINS + 1))
        quantiles = np.empty((x.shape[1], _BINS + 1))
        for j, column in enumerate(x.T):
            order = np.argsort(column)
            below = weights[order].cumsum() - weights[order] / 2
            quantiles[j] = np.interp(edges, below, column[order])
        widths = np.diff(quantiles).clip(1e-6 * np.ptp(quantiles, axis=1)[:, None] + 1e-300)
        counts = independence * effective_size(log_weights) * np.diff(edges)
        logs = _smoothed(np.log(widths), counts)
        within = np.exp(np.gradient(logs, axis=1)[:, :, None] * np.arange(_FINE) / _FINE)
        steps = np.exp(logs)[:, :, None] * within / within.sum(axis=2, keepdims=True)
        steps = steps.reshape(len(logs), -1)
        steps = steps.clip(1e-4 * np.median(steps, axis=1, keepdims=True))
        table = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
        table += ((quantiles - table[:, ::_FINE])[:, :-1] @ np.diff(edges))[:, None]
        # Smoothing can pull an end inside the outermost points, which would then be out of reach.
        ramp = np.square((np.linspace(-_REACH, _REACH, table.shape[1]) - _TAIL).clip(0) / 1.5)
        short = (quantiles[:, [0, -1]] - table[:, [2 * _FINE, -1 - 2 * _FINE]])[:, :, None]
        return cls(table + short[:, 0].clip(max=0) * ramp[::-1] + short[:, 1].clip(0) * ramp)

    @property
    def work(self) -> float:
        return 25.0 * len(self.table)

    def forward(self, y: FloatArray) -> tuple[FloatArray, FloatArray, Pullback]:
        starts, steps, log_slopes, bends = self._cells
        place = (y + _REACH) / _STEP
        floor = np.floor(np.fmin(np.fmax(place, 0), _BINS * _FINE - 1))
        place -= floor
        cells = floor.astype(int) + _BINS * _FINE * np.arange(len(self.table))
        step = steps.take(cells)
        return (
            starts.take(cells) + place * step,
            log_slopes.take(cells).sum(axis=1),
            lambda slope: (slope * step + bends.take(cells)) / _STEP,
        )

    def inverse(self, x: FloatArray) -> FloatArray:
        (starts, steps, *_), rows = self._cells, np.arange(len(self.table))
        cells = np.transpose(list(map(np.searchsorted, starts[:, 1:], x.T)))
        place = cells + (x - starts[rows, cells]) / steps[rows, cells]
        return np.ascontiguousarray(place * _STEP - _REACH)

    @cached_property
    def _cells(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Each one's start, width and log slope, and the change in that from cell to cell."""
        steps = np.diff(self.table).clip(1e-300)
        bends = np.gradient(log_slopes := np.log(steps / _STEP), axis=1)
        bends[:, [0, -1]] = 0
        return self.table[:, :-1].copy(), steps, log_slopes, bends


def skewed_axes(x: FloatArray, log_weights: FloatArray) -> Linear:
    """Axes along which the points are uncorrelated and most skewed, by a fixed point iteration as
    in independent component analysis. For a polytope they are the normals of its faces."""
    weights = shares(log_weights)[:, None]
    mean = (weights * x).sum(axis=0)
    scale = np.sqrt((weights * (x - mean) ** 2).sum(axis=0)).clip(1e-150)
    x = (x - mean) / scale
    spread, turn = np.linalg.eigh((weights * x).T @ x)
    root = np.sqrt(spread.clip(1e-12))
    white, rotation = x @ (turn / root) @ turn.T, np.eye(len(root))
    for _ in range(_ROTATIONS):
        pull = (weights * white).T @ np.sqrt(1 + np.square(white @ rotation))
        held = 0.02 * rotation * np.sign((pull * rotation).sum(axis=0))  # for axes with no skew
        left, _, right = np.linalg.svd(pull + held)
        rotation = left @ right
    return Linear(mean, scale[:, None] * (turn * root) @ turn.T @ rotation)


def _smoothed(logs: FloatArray, counts: FloatArray) -> FloatArray:
    """Each row by the Whittaker smoother that Mallows's Cp prefers, or as a constant.

    A log width has a variance of about one over its bin's count.
    """
    counts = np.where(counts >= np.minimum(_FEWEST, counts.max() / 2), counts, 0.0)
    first, second = (np.diff(np.eye(len(counts)), n, axis=0) for n in (1, 2))
    penalties = [each * second.T @ second + 0.1 * first.T @ first for each in _PENALTIES]
    systems = np.diag(counts) + np.array([*penalties, 1e9 * first.T @ first])
    hats = np.linalg.solve(systems, np.diag(counts)[None])
    fits = logs @ hats.swapaxes(1, 2)
    scores = np.square(fits - logs) @ counts + 3 * np.einsum("pii->p", hats)[:, None]
    return np.asarray(fits[scores.argmin(axis=0), np.arange(len(logs))])
