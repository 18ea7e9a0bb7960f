"""Coordinates that each interact only with the next, filtered on a grid and drawn backwards.

Whole stretches of a series can have rival explanations, such as either sign. No local search or
move gets from one to another, but a forward pass weighs every path at once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ...arrays import FloatArray, log_sum_exp
from ...model.reduction import embedded
from ...model.target import Target
from ...numerics.quadrature import Grid
from .conditional import Conditional, Given

_SHORTEST = 5
_BUSY = 5  # neighbours, beyond the usual number, that make a coordinate an outer one
_NODES, _MOST_NODES = 56, 260
_POWERS = (1 / 256, 1 / 64, 1 / 16, 1 / 6, 1 / 6)  # of the density, as the nodes close in on it
_KEPT = 0.15  # the share of the nodes that stay spread evenly
_UNEVEN = 3.0  # the most that one side of a node's cell may be of the other
_FLOOR = -1e7  # stands for a density of zero, so that it can be interpolated
_NOISE = 0.4
_BATCH = 3e6  # table entries


@dataclass(frozen=True, eq=False, kw_only=True)
class Series(Conditional):
    """``inner`` is in order, and ``nodes`` has shape (coordinate, node).

    ``members`` has shape (factor, coordinate), and gives each factor to its last coordinate.
    """

    nodes: FloatArray
    members: csr_array

    @classmethod
    def of(cls, whole: Target) -> "Series | None":
        """With nodes that are yet to be placed."""
        if whole.factors is None or np.diff(whole.factors.scopes.indptr).max() > whole.dim / 2 + 2:
            return None
        scopes = whole.factors.scopes.astype(float)
        links = csr_array(scopes.T @ scopes)
        neighbours = np.diff(links.indptr)
        inner = np.flatnonzero(whole.smooth & (neighbours < np.median(neighbours) + _BUSY))
        if len(inner) < _SHORTEST:
            return None
        inner = inner[reverse_cuthill_mckee(links[inner][:, inner], symmetric_mode=True)]
        links = links[inner][:, inner]
        if triu(links, 2).nnz or triu(links, 1).nnz < len(inner) * 0.75:
            return None
        last = (scopes[:, inner] * np.arange(1, len(inner) + 1)).max(axis=1).tocoo()
        members = csr_array(
            (np.ones(last.nnz), (last.coords[0], last.data.astype(int) - 1)),
            shape=(scopes.shape[0], len(inner)),
        )
        return cls(whole=whole, inner=inner, nodes=np.empty((len(inner), _NODES)), members=members)

    def placed(self, points: FloatArray, rng: Generator) -> Self:
        """With nodes that span the prior and ``points``, and suit their outer coordinates."""
        draws = self.whole.draw_starts(256, rng)
        ends = np.r_[np.quantile(draws, [0.02, 0.98], axis=0), points][:, self.inner]
        low, high = ends.min(axis=0), ends.max(axis=0)
        nodes = np.linspace(1.3 * low - 0.3 * high, 1.3 * high - 0.3 * low, _NODES, axis=1)
        layer, given = replace(self, nodes=nodes), np.r_[points[:2], draws[:4]]
        for power in _POWERS:
            layer = layer._closer(given, power, _NODES)
        return layer

    def refined(self, noise: float, x: FloatArray, rng: Generator) -> Self | None:
        count = self.nodes.shape[1] * 3 // 2
        if noise < _NOISE or count > _MOST_NODES:
            return None
        points = embedded(x, self.outer)
        return self._closer(points, _POWERS[-1], count)._closer(points, _POWERS[-1], count)

    @property
    def action(self) -> str:
        return f"with a series of {len(self.inner):,} coordinates filtered on a grid"

    @property
    def fit_work(self) -> float:
        return self.nodes.shape[1] ** 2 * (self.whole.as_factors.work + 40 * len(self.inner))

    @property
    def draw_work(self) -> float:
        return 150.0 * self.nodes.size

    @property
    def chunk(self) -> int:
        return max(int(_BATCH / self.nodes.size / self.nodes.shape[1]), 1)

    def given(self, points: FloatArray) -> Given:
        tables = self._tables(points)
        forward, rows = self._forward(tables), np.arange(len(points))
        last = len(self.inner) - 1
        centre, height = np.empty((len(points), last + 1)), np.zeros(len(points))
        at = forward[last].argmax(axis=1)
        for t in range(last, -1, -1):
            centre[:, t], column = self.nodes[t, at], tables[t][rows, at]
            at = (column + forward[t - 1]).argmax(axis=1)
            height += column[rows, at]

        def conditional(t: int, values: FloatArray) -> Grid:
            """Of coordinate ``t`` given the next, whose table is interpolated between nodes."""
            logs = np.repeat(forward[t][:, None], values.shape[1], axis=1)
            if t < last:
                place = np.interp(values[:, :, t + 1], self.nodes[t + 1], range(logs.shape[2]))
                below = np.nan_to_num(place).astype(int).clip(max=logs.shape[2] - 2)
                low, high = (tables[t + 1][rows[:, None], below + step] for step in (0, 1))
                logs += low + (place - below)[:, :, None] * (high - low)
            return Grid(np.broadcast_to(self.nodes[t], logs.shape).copy(), logs)

        def walk(values: FloatArray, rng: Generator | None) -> FloatArray:
            log = np.zeros(values.shape[:2])
            for t in range(last, -1, -1):
                grid = conditional(t, values)
                values[:, :, t] = grid.draw(1, rng)[0] if rng else values[:, :, t]
                log += grid.log_density(values[:, :, t])
            return log

        def draw(copies: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
            values = np.empty((len(points), copies, last + 1))
            return values, walk(values, rng)

        log_volume = log_sum_exp(forward[last] + self._log_widths[last]) - height
        return Given(lambda: (centre, log_volume), draw, lambda values: walk(values.copy(), None))

    @cached_property
    def _cells(self) -> FloatArray:
        """The two ends of what each node stands for, which is not the gap between two modes."""
        halves = np.pad(np.diff(self.nodes), ((0, 0), (1, 1)), mode="edge") / 2
        sides = np.stack([halves[:, :-1], halves[:, 1:]], axis=2)
        return self.nodes[:, :, None] + np.minimum(sides, _UNEVEN * sides[:, :, ::-1]) * [-1, 1]

    @cached_property
    def _log_widths(self) -> FloatArray:
        return np.log(np.diff(self._cells)[:, :, 0])

    def _tables(self, points: FloatArray) -> FloatArray:
        """Each coordinate's factors, with shape (coordinate, point, its node, the one before's)."""
        count, evaluate = self.nodes.shape[1], self.whole.as_factors.evaluate
        tables = np.empty((len(self.inner), len(points), count, count))
        for row, point in enumerate(points):
            trials = np.tile(point, (count, count, 1))
            trials[:, :, self.inner[::2]] = self.nodes[::2].T[:, None]
            trials[:, :, self.inner[1::2]] = self.nodes[1::2].T
            logs = self.members.T @ evaluate(trials.reshape(count**2, -1), False).T
            tables[:, row] = np.fmax(logs, _FLOOR).reshape(-1, count, count)
        tables[1::2] = tables[1::2].swapaxes(2, 3).copy()
        return tables

    def _forward(self, tables: FloatArray) -> FloatArray:
        """The log density of each coordinate's nodes, with all earlier coordinates integrated."""
        forward, widths = np.empty(tables.shape[:3]), self._log_widths
        forward[0] = tables[0, :, :, 0]
        for t in range(1, len(tables)):
            forward[t] = log_sum_exp(tables[t] + (forward[t - 1] + widths[t - 1])[:, None])
        return forward

    def _closer(self, points: FloatArray, power: float, count: int) -> Self:
        """With nodes at quantiles of the marginals of a power of the density."""
        masses, widths = np.zeros(self.nodes.shape), self._log_widths
        for point in points[: None if self.outer.any() else 1]:
            tables = power * self._tables(point[None])
            logs, backward = self._forward(tables)[:, 0] + widths, np.zeros(masses.shape[1])
            for t in range(len(tables) - 1, 0, -1):
                backward = log_sum_exp(tables[t, 0].T + backward + widths[t])
                logs[t - 1] += backward
            masses += np.exp(logs - log_sum_exp(logs)[:, None])
        ends = self._cells.reshape(len(masses), -1).clip(self.nodes[:, :1], self.nodes[:, -1:])
        below = np.pad(np.repeat(masses.cumsum(axis=1), 2, axis=1)[:, :-1], ((0, 0), (1, 0)))
        spread = ends - ends[:, :1]
        below = (1 - _KEPT) * below / below[:, -1:] + _KEPT * spread / spread[:, -1:]
        levels = np.linspace(0, 1, count)
        nodes = [np.interp(levels, *pair) for pair in zip(below, ends, strict=True)]
        return replace(self, nodes=np.array(nodes))
