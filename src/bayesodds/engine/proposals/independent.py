"""Coordinates that are independent given the others, each drawn from a quadrature of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from ...arrays import FloatArray, IntArray
from ...model.simplify import independent_coordinates
from ...model.target import Target
from ...numerics.quadrature import NODE_WORK, TYPICAL_NODES, refined, spanning
from .conditional import Conditional, Given

_QUANTILES = np.array(
    [0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.995]
)  # of the prior: the first nodes
_TOTAL_ERROR = 0.1  # the mean square error that an interval may have, times the coordinates
_BATCH_DENSITIES = 1500


@dataclass(frozen=True, eq=False, kw_only=True)
class Independent(Conditional):
    """``nodes`` has shape (coordinate, node), and ``members`` (factor, coordinate)."""

    nodes: FloatArray
    members: csr_array

    @classmethod
    def of(cls, whole: Target, hints: FloatArray, rng: Generator) -> "Independent | None":
        inner = np.flatnonzero(independent_coordinates(whole))
        if whole.factors is None or not len(inner):
            return None
        draws = whole.draw_starts(int(np.clip(2e6 / whole.dim, 64, 1024)), rng)[:, inner]
        nodes = np.r_[np.quantile(draws, _QUANTILES, axis=0), hints[:: 1 + len(hints) // 13, inner]]
        members = whole.factors.scopes[:, inner].astype(float)
        return cls(whole=whole, inner=inner, nodes=spanning(nodes.T), members=members)

    @property
    def action(self) -> str:
        return f"with a quadrature for each of {len(self.inner):,} independent coordinates"

    @property
    def fit_work(self) -> float:
        assert self.whole.factors is not None
        return TYPICAL_NODES * (self.whole.factors.work + NODE_WORK * len(self.inner))

    @property
    def draw_work(self) -> float:
        return 400.0 * len(self.inner)

    @property
    def chunk(self) -> int:
        return max(_BATCH_DENSITIES // len(self.inner), 1)

    def given(self, points: FloatArray) -> Given:
        factors = self.whole.factors
        assert factors is not None

        def log_densities(nodes: FloatArray, rows: IntArray) -> FloatArray:
            trials = np.repeat(points[rows, None], nodes.shape[2], axis=1)
            trials[:, :, self.inner] = nodes.swapaxes(1, 2)
            logs = factors.evaluate(trials.reshape(-1, self.whole.dim), False) @ self.members
            return logs.reshape(*trials.shape[:2], -1).swapaxes(1, 2)

        nodes = np.tile(self.nodes, (len(points), 1, 1))
        grid = refined(log_densities, nodes, _TOTAL_ERROR / max(len(self.inner), 30))
        top = grid.logs.argmax(axis=2)[:, :, None]
        centre, height = (np.take_along_axis(a, top, 2)[:, :, 0] for a in (grid.nodes, grid.logs))

        def log_density(values: FloatArray) -> FloatArray:
            return grid.log_density(values.swapaxes(0, 1)).sum(axis=2).T

        def draw(copies: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
            values = grid.draw(copies, rng).swapaxes(0, 1)
            return values, log_density(values)

        log_volume = (grid.log_integral - height).sum(axis=1)
        return Given(lambda: (centre, log_volume), draw, log_density)
