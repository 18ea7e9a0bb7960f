"""Cholesky factors of a batch of matrices that share a sparse pattern."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ..arrays import FloatArray
from .pattern import SMALL, Pattern


class Cholesky:
    """The lower factors L of stored matrices with shape (matrix, entry).

    Attributes
    ----------
    log_diagonal : array of shape (matrix, coordinate)
    least_pivot : array of shape (matrix,)
        The smallest share of a diagonal entry that survives elimination, so that rounding errors
        grow by its inverse. It is 0 where a matrix is not positive definite, and the factor is
        then meaningless.
    """

    def __init__(self, pattern: Pattern, stored: FloatArray) -> None:
        count, n, m = len(stored), pattern.sparse, pattern.border
        self._pattern = pattern
        head, coupling, border = np.split(stored, pattern.ends[:2], axis=1)
        border, pivots = border.reshape(count, m, m), pattern.head.indptr[:-1]
        diagonal = np.hstack([head[:, pivots], np.einsum("kii->ki", border)])
        if pattern.is_diagonal:
            self._pivots = np.sqrt(head)
        else:
            from .sparse_kernels import factorise

            self._columns = pattern.head.indptr.astype(int), pattern.head.indices.astype(int)
            self._head = head.T.copy()
            factorise(*self._columns, self._head)
            self._pivots = self._head[pivots].T
        self._coupling: FloatArray | list[csr_array]
        if (sparse := pattern.coupling) is None:
            self._coupling = self._solve_head(coupling.reshape(count, m, n), False)
            border = border - self._coupling @ self._coupling.swapaxes(1, 2)
        else:
            from .sparse_kernels import subtract_products

            entries = coupling / self._pivots[:, sparse.indices]
            self._coupling = [
                csr_array((e, sparse.indices, sparse.indptr), (m, n)) for e in entries
            ]
            *columns, order = pattern.coupling_by_columns
            subtract_products(*columns, entries.take(order, axis=1), border := border.copy())
        self._border = _dense_factor(border)
        pivots = np.hstack([self._pivots, np.einsum("kii->ki", self._border)])
        self.log_diagonal = np.log(pivots)
        shares = np.nan_to_num(pivots**2 / diagonal, posinf=0)
        self.least_pivot = shares.min(axis=1, initial=1)

    def forward(self, v: FloatArray) -> FloatArray:
        """L⁻¹ v, for vectors with shape (matrix, vector, coordinate)."""
        n = self._pattern.sparse
        head = self._solve_head(v[:, :, :n], False)
        tail = v[:, :, n:] - self._couple(head, transposed=False)
        return np.concatenate([head, _solve_dense(self._border, tail, False)], axis=2)

    def backward(self, v: FloatArray) -> FloatArray:
        """L⁻ᵀ v, which turns white noise into draws whose precision is the matrix."""
        n = self._pattern.sparse
        tail = _solve_dense(self._border, v[:, :, n:], True)
        head = self._solve_head(v[:, :, :n] - self._couple(tail, transposed=True), True)
        return np.concatenate([head, tail], axis=2)

    def _couple(self, v: FloatArray, transposed: bool) -> FloatArray:
        if isinstance(self._coupling, list):
            pairs = zip(v, self._coupling, strict=True)
            return np.array([rows @ (each if transposed else each.T) for rows, each in pairs])
        return v @ (self._coupling if transposed else self._coupling.swapaxes(1, 2))

    def _solve_head(self, v: FloatArray, transposed: bool) -> FloatArray:
        if self._pattern.is_diagonal or not v.size:
            return v / self._pivots[:, None]
        from .sparse_kernels import solve

        solve(*self._columns, self._head, solved := v.transpose(2, 0, 1).copy(), transposed)
        return solved.transpose(1, 2, 0)


class Updated:
    """A factor of the matrices plus RᵀR, for a few ``rows`` with shape (matrix, row, coordinate).

    It is L S for a symmetric S that stretches only along the whitened rows, so it is no triangle.
    """

    def __init__(self, cholesky: Cholesky, rows: FloatArray) -> None:
        self._cholesky = cholesky
        whitened = np.nan_to_num(cholesky.forward(rows), posinf=0, neginf=0).clip(-1e100, 1e100)
        _, sizes, self._axes = np.linalg.svd(whitened, full_matrices=False)
        self._change = 1 / np.sqrt(1 + sizes[:, None] ** 2) - 1
        self.log_diagonal = cholesky.log_diagonal.copy()  # of which only the sum has a meaning
        self.log_diagonal[:, 0] += np.log1p(sizes**2).sum(axis=1) / 2

    def forward(self, v: FloatArray) -> FloatArray:
        return self._shrunk(self._cholesky.forward(v))

    def backward(self, v: FloatArray) -> FloatArray:
        return self._cholesky.backward(self._shrunk(v))

    def _shrunk(self, v: FloatArray) -> FloatArray:
        return v + (v @ self._axes.swapaxes(1, 2) * self._change) @ self._axes


def _dense_factor(matrices: FloatArray) -> FloatArray:
    """From the lower triangles, which it may overwrite; NaN where that fails."""
    if matrices.shape[1] <= SMALL:
        factors = np.zeros(matrices.shape)
        for j in range(matrices.shape[1]):
            column = matrices[:, j:, j] - np.einsum(
                "kil,kl->ki", factors[:, j:, :j], factors[:, j, :j]
            )
            factors[:, j:, j] = column / np.sqrt(column[:, :1])
        return factors
    for matrix in (factors := np.ascontiguousarray(matrices)):
        if lapack.dpotrf(matrix.T, lower=0, clean=0, overwrite_a=1)[1]:
            matrix[...] = np.nan
    return factors


def _solve_dense(factors: FloatArray, v: FloatArray, transposed: bool) -> FloatArray:
    order, result = factors.shape[1], np.empty(v.shape)
    if order > SMALL:
        for solved, factor, rows in zip(result, factors, v, strict=True):
            solved[...] = lapack.dtrtrs(factor.T, rows.T, lower=0, trans=not transposed)[0].T
        return result
    for i in reversed(range(order)) if transposed else range(order):
        done = slice(i + 1, order) if transposed else slice(i)
        row = factors[:, done, i] if transposed else factors[:, i, done]
        known = np.einsum("kvj,kj->kv", result[:, :, done], row)
        result[:, :, i] = (v[:, :, i] - known) / factors[:, i, i, None]
    return result
