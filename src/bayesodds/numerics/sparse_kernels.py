"""Compiled loops over a lower triangle that is stored by columns, with the diagonal first in each.

Entries have the batch of matrices last, and vectors have shape (coordinate, matrix, vector). All
work in place. Importing this starts Numba, so it is left until a matrix needs it.
"""

import numpy as np
from numba import njit

from ..arrays import FloatArray, IntArray

_compiled = njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def factorise(starts: IntArray, rows: IntArray, entries: FloatArray) -> None:
    """Cholesky's factor, whose fill the pattern must hold. It is NaN where a pivot is negative."""
    batch = entries.shape[1]
    for column in range(len(starts) - 1):
        pivot, end = starts[column], starts[column + 1]
        for m in range(batch):
            entries[pivot, m] = np.sqrt(entries[pivot, m])
        for p in range(pivot + 1, end):
            for m in range(batch):
                entries[p, m] /= entries[pivot, m]
        for p in range(pivot + 1, end):
            target = starts[rows[p]]
            for q in range(p, end):
                while rows[target] != rows[q]:
                    target += 1
                for m in range(batch):
                    entries[target, m] -= entries[q, m] * entries[p, m]


@_compiled
def subtract_products(
    starts: IntArray, rows: IntArray, entries: FloatArray, matrices: FloatArray
) -> None:
    """Take C Cᵀ from the lower triangles, for a sparse C by columns. These have the batch first."""
    for m in range(len(matrices)):
        for column in range(len(starts) - 1):
            for p in range(starts[column], starts[column + 1]):
                row, entry = matrices[m, rows[p]], entries[m, p]
                for q in range(starts[column], p + 1):
                    row[rows[q]] -= entry * entries[m, q]


@_compiled
def solve(
    starts: IntArray, rows: IntArray, entries: FloatArray, v: FloatArray, transposed: bool
) -> None:
    """L⁻¹ v or L⁻ᵀ v, by taking the same entries in opposite orders."""
    size, matrices, vectors = v.shape
    for step in range(size):
        column = size - 1 - step if transposed else step
        pivot, end = starts[column], starts[column + 1]
        for turn in range(end - pivot):
            p = end - 1 - turn if transposed else pivot + turn
            to, by = (column, rows[p]) if transposed else (rows[p], column)
            for m in range(matrices):
                changed, known = v[to, m], v[by, m]
                if p == pivot:
                    inverse = 1 / entries[p, m]
                    for k in range(vectors):
                        changed[k] *= inverse
                else:
                    entry = entries[p, m]
                    for k in range(vectors):
                        changed[k] -= entry * known[k]
