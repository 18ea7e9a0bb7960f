"""Gaussian integrals of least squares whose rows differ in weight by any number of decades.

The normal equations lose the light rows to rounding. The augmented system holds each row's variance
where they hold its precision, and stays well conditioned as that goes to zero (Björck 1996).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from ..arrays import FloatArray, IntArray

_LARGEST_DENSE = 160
_PIVOT = 0.01  # of its column's largest, at which a diagonal entry will do and makes little fill


@dataclass(frozen=True, eq=False)
class StiffSystem:
    """exp(-½ |A z + b|² + sᵀ z), where A has entries at these ``rows`` and ``columns``."""

    rows: IntArray
    columns: IntArray
    shape: tuple[int, int]

    def solve(
        self, entries: FloatArray, b: FloatArray, s: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The residuals, the mode, and terms by row and column that add up to -½ log det AᵀA.

        The batch is on the first axis. A system with no solution gives NaN.
        """
        (m, n), count = self.shape, len(entries)
        sizes, batch = np.abs(entries), np.arange(count)[:, None]
        # Units in which each column's weakest row has weight 1, and then each row's own scale.
        smallest, largest = np.full((count, n), np.inf), np.ones((count, m))
        np.minimum.at(smallest, (batch, self.columns), np.where(sizes > 1e-140, sizes, np.inf))
        np.maximum.at(largest, (batch, self.rows), sizes / smallest[:, self.columns])
        scaled = entries / smallest[:, self.columns] / largest[:, self.rows]
        data = np.hstack([-np.maximum(largest**-2.0, 1e-300), scaled, scaled])
        sides = np.hstack([-b / largest, s / smallest])
        solutions, pivots = np.full((2, count, m + n), np.nan)
        for i in np.flatnonzero(np.isfinite(np.c_[data, sides, smallest]).all(axis=1)):
            solutions[i], pivots[i] = self._lu_solve(data[i], sides[i])
        dual, mode = np.split(solutions, [m], axis=1)
        logs = -np.log(np.hstack([largest, smallest])) - np.log(np.abs(pivots)) / 2
        return dual / largest, mode / smallest, logs

    @cached_property
    def _places(self) -> tuple[IntArray, IntArray]:
        m = self.shape[0]
        return np.r_[:m, self.rows, m + self.columns], np.r_[:m, m + self.columns, self.rows]

    @cached_property
    def _template(self) -> csc_array:
        size = sum(self.shape)
        return csc_array((np.arange(len(self._places[0])), self._places), shape=(size, size))

    def _lu_solve(
        self, data: FloatArray, side: FloatArray
    ) -> tuple[FloatArray | float, FloatArray | float]:
        """The solution, and each column's pivot."""
        if len(side) <= _LARGEST_DENSE:
            matrix = np.zeros((len(side), len(side)), order="F")
            matrix[self._places] = data
            factors, _, solution, failed = lapack.dgesv(matrix, side, overwrite_a=True)
            return (np.nan, np.nan) if failed else (solution, factors.diagonal())
        # SuperLU misbehaves on a pivot of exactly zero. Noise as small as rounding rules that out.
        template, data = (
            self._template,
            data * np.random.default_rng(0).uniform(1, 1 + 2e-15, len(data)),
        )
        try:
            solver = splu(
                csc_array((data[template.data], template.indices, template.indptr), template.shape),
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=_PIVOT,
            )
        except RuntimeError:
            return np.nan, np.nan
        return solver.solve(side), solver.U.diagonal()[solver.perm_c]
