"""Latent coordinates that have a normal prior and enter linearly, given all the others.

Whatever depends on those others is a *multiplier*: one number for each point, such as 1 / sigma.
So the sparsity, and every sum over rows that shares its multipliers, is worked out once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy.sparse import csr_array

from ..arrays import BoolArray, FloatArray, IntArray
from ..numerics.pattern import Pattern
from ..numerics.sparsity import adder, ragged_range
from .half_space import HalfSpace

_LONG_ROW, _MOST_LONG_ROWS = 200, 8
_DENSE = 30  # products by BLAS that take as long as one by NumPy


@dataclass(frozen=True, eq=False)
class Affine:
    """Rows that are affine in a vector z of length ``size``, to which a 1 is appended.

    Row r is the sum over j of ``matrix[r, j] * multipliers[multiplier[j]] * z[column[j]]``. Arrays
    have the batch on their last axis.
    """

    matrix: csr_array
    column: IntArray
    multiplier: IntArray
    size: int

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: BoolArray) -> "Affine":
        return replace(self, matrix=self.matrix[np.flatnonzero(rows)])

    @cached_property
    def _fast(self) -> FloatArray | csr_array:
        return (
            self.matrix.toarray()
            if 4 * self.matrix.nnz > np.prod(self.matrix.shape)
            else self.matrix
        )

    @cached_property
    def _by_column(self) -> csr_array:
        return adder(self.column, self.size + 1)

    def at(self, multipliers: FloatArray, z: FloatArray, constant: float = 1.0) -> FloatArray:
        """The rows' values. With a ``constant`` of 0, the change that a step ``z`` makes."""
        z = np.concatenate([z, np.full((1, *z.shape[1:]), constant)])
        terms = multipliers[self.multiplier] * z[self.column]
        values = self._fast @ terms.reshape(len(terms), z[0].size)
        return values.reshape(len(self), *z.shape[1:])

    def pullback(self, multipliers: FloatArray, slopes: FloatArray) -> FloatArray:
        """The gradient in z of the rows' sum, weighted by ``slopes``."""
        batch = slopes.shape[1:]
        terms = (self._fast.T @ slopes.reshape(len(self), -1)).reshape(-1, *batch)
        terms = (terms * multipliers[self.multiplier]).reshape(len(terms), -1)
        return (self._by_column @ terms)[:-1].reshape(-1, *batch)

    def entries(self, multipliers: FloatArray) -> FloatArray:
        """The coefficient at each of ``places``, with shape (place, point)."""
        filler = self._sparsity[1]
        return filler @ multipliers[: filler.shape[1]]

    def slopes(self, dense: FloatArray, count: int) -> FloatArray:
        """Those in so many multipliers, from those in ``dense``."""
        flat, filler = self._sparsity
        slopes = filler.T @ dense.reshape(len(dense), -1)[:, flat].T
        return np.pad(slopes, ((0, count - len(slopes)), (0, 0)))

    @cached_property
    def totals(self) -> csr_array:
        """Gives the slope of the rows' sum in each multiplier, from z with a 1 appended."""
        weights = self.matrix.sum(axis=0)
        shape = (self.multiplier.max() + 1, self.size + 1)
        return csr_array((weights, (self.multiplier, self.column)), shape=shape)

    @property
    def places(self) -> tuple[IntArray, IntArray]:
        """The row and the column of each coefficient."""
        return np.divmod(self._sparsity[0], self.size + 1)

    def dense(self, multipliers: FloatArray) -> FloatArray:
        """With shape (point, row, ``size + 1``)."""
        rows = np.zeros((len(self) * (self.size + 1), multipliers.shape[1]))
        rows[self._sparsity[0]] = self.entries(multipliers)
        return np.ascontiguousarray(rows.T).reshape(-1, len(self), self.size + 1)

    @cached_property
    def _sparsity(self) -> tuple[IntArray, csr_array]:
        terms = self.matrix.tocoo()
        flat = terms.row.astype(int) * (self.size + 1) + self.column[terms.col]
        flat, which = np.unique(flat, return_inverse=True)
        shape = (len(flat), self.multiplier.max() + 1)
        return flat, csr_array((terms.data, (which, self.multiplier[terms.col])), shape=shape)

    @property
    def support(self) -> csr_array:
        """Which elements of z each row has."""
        return (abs(self.matrix) @ self._by_column.T)[:, :-1] > 0


@dataclass(frozen=True, eq=False)
class LatentNormal:
    """A target's log density, split by how it depends on its ``latent`` coordinates z.

    It is ``others``, plus the rows of ``linear``, plus the rows of ``left`` times those of
    ``right``, plus any ``nonlinear`` function of each row of ``predictor``. The functions take
    whole points, and do not use z.

    Attributes
    ----------
    limits
        The size of each of the target's coordinates beyond which the multipliers stay as they are.
    multipliers
        With shape (multiplier, point).
    others
        Like the target's ``Factors.evaluate``, for the terms with no latent variable.
    pullback
        From points and a slope for each multiplier: the gradient of ``others``, smoothed, plus the
        multipliers times those slopes. It is NaN where it cannot be had.
    factor
        The factor that each row of ``left`` belongs to. ``linear`` has a row for each factor.
    squares
        Whether each row of ``left`` is a multiple of that of ``right``.
    nonlinear
        From points and predictors with shape (row, point): the sum, and its slope in each row.
    work
        Of the functions.
    half_space
        Where the density is not zero, if its last factor cuts it so.
    """

    latent: IntArray
    limits: FloatArray
    multipliers: Callable[[FloatArray], FloatArray]
    others: Callable[[FloatArray, bool], FloatArray]
    pullback: Callable[[FloatArray, FloatArray], FloatArray]
    linear: Affine
    left: Affine
    right: Affine
    factor: IntArray
    squares: bool
    work: float
    predictor: Affine | None = None
    nonlinear: Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]] | None = None
    half_space: HalfSpace | None = None

    @cached_property
    def is_long(self) -> BoolArray:
        """The squared rows, such as a sum that is held near zero, that each tie many coordinates
        together; none unless they are few."""
        is_long = self.right.support.sum(axis=1) > _LONG_ROW
        return is_long & (self.squares and is_long.sum() <= _MOST_LONG_ROWS)

    def ordered(self, kinds: IntArray, with_long: bool = True) -> tuple["LatentNormal", Pattern]:
        """With z in the order in which its precision is cheapest to factorise.

        ``kinds`` numbers the variable of each of the target's coordinates. Unless ``with_long``,
        the pattern leaves out the long rows.
        """
        kept = with_long | ~self.is_long
        pairs = [
            (self.left[kept], self.right[kept]),
            *([(self.predictor,) * 2] if self.predictor else []),
        ]
        links = [_product(a.support.astype(float), b.support.astype(float)) for a, b in pairs]
        adjacency = reduce(add, [link + link.T for link in links]).tocsr()
        pattern = Pattern.of(adjacency, kinds[self.latent])
        place = np.argsort(np.r_[pattern.order, len(self.latent)])
        rows = {
            name: replace(each, column=place[each.column])
            for name, each in vars(self).items()
            if isinstance(each, Affine)
        }
        return replace(self, latent=self.latent[pattern.order], **rows), pattern  # type: ignore[arg-type]


class Gram:
    """The sum over rows of weight x ``left`` x ``right``, as ½ zᵀ H z + gᵀ z + c.

    Unweighted sums over rows are made here, once. Where multipliers differ from entry to entry of
    a dense matrix, it is quicker to fill that in and let BLAS multiply.
    """

    def __init__(self, left: Affine, right: Affine, pattern: Pattern, weighted: bool) -> None:
        self._left, self._right, self._pattern = left, right, pattern
        size, self._entries = left.size, int(pattern.ends[-1])
        lengths = np.diff(left.matrix.indptr).astype(int), np.diff(right.matrix.indptr).astype(int)
        pairs = lengths[0] * lengths[1]
        sparse_work = 3 * pairs.sum()
        if not weighted:
            sparse_work = min(sparse_work, 3 * len(left.column) * len(right.column))
        dense_work = len(left) * size * (8 + size / 5) + 4 * size**2
        self.work = min(sparse_work, dense_work) + 3 * self._entries
        self._by_row = None
        self._pairs: IntArray | None
        if sparse_work > dense_work and pattern.coupling is None:
            self._scatter, self._pairs = (
                self._placing(*np.indices((size + 1,) * 2).reshape(2, -1)),
                None,
            )
            return
        if weighted:
            rows, within = np.repeat(np.arange(len(left)), pairs), ragged_range(pairs)
            a = left.matrix.indptr[rows] + within // lengths[1][rows]
            b = right.matrix.indptr[rows] + within % lengths[1][rows]
            keys = left.matrix.indices[a].astype(int) * len(right.column) + right.matrix.indices[b]
            keys, which = np.unique(keys, return_inverse=True)
            products = left.matrix.data[a] * right.matrix.data[b]
            self._by_row = csr_array((products, (which, rows)), shape=(len(keys), len(left)))
            i, j = np.divmod(keys, len(right.column))
            self._scatter = self._placing(left.column[i], right.column[j])
            self._pairs = np.array([left.multiplier[i], right.multiplier[j]])
            return
        product = _product(left.matrix, right.matrix).tocoo()
        i, j = product.row, product.col
        distinct, own = _distinct_pairs(left.multiplier[i], right.multiplier[j])
        self._pairs, count = distinct, distinct.shape[1]
        placing = self._placing(left.column[i], right.column[j]) * product.data
        self._scatter = placing.tocsr() @ adder(own, count).T
        self.work = 2 * self._scatter.nnz + 6 * count + 3 * self._entries

    def __call__(
        self, multipliers: FloatArray, weights: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """H as the pattern stores it, g and c, each with the batch first."""
        if self._pairs is None:
            left = self._left.dense(multipliers)
            right = left if self._right is self._left else self._right.dense(multipliers)
            left = left if weights is None else left * weights.T[:, :, None]
            terms = (left.swapaxes(1, 2) @ right).reshape(len(left), -1).T
        else:
            terms = multipliers[self._pairs[0]] * multipliers[self._pairs[1]]
            terms = terms if self._by_row is None else terms * (self._by_row @ weights)
        stored = np.ascontiguousarray((self._scatter @ terms).T)
        return stored[:, : self._entries], stored[:, self._entries : -1], stored[:, -1]

    def mean_slopes(self, multipliers: FloatArray, roots: FloatArray) -> FloatArray:
        """The slope in each multiplier of the unweighted sum's mean.

        ``roots`` has shape (point, root, coordinate), for z with a 1 appended. Their products add
        up to its second moments.
        """
        left, right, count = self._left, self._right, len(multipliers)
        if self._pairs is None:
            moments = roots.swapaxes(1, 2) @ roots
            return left.slopes(right.dense(multipliers) @ moments, count) + right.slopes(
                left.dense(multipliers) @ moments, count
            )
        (i, j), (first, second), weights = self._moments
        if len(i) * _DENSE > roots.shape[2] ** 2:
            means = weights @ (roots.swapaxes(1, 2) @ roots)[:, i, j].T
        else:
            columns = np.ascontiguousarray(roots.T)
            means = weights @ np.einsum("ikp,ikp->ip", columns[i], columns[j])
        slopes = np.concatenate([means * multipliers[second], means * multipliers[first]])
        return adder(np.r_[first, second], count) @ slopes

    @cached_property
    def _moments(self) -> tuple[IntArray, IntArray, csr_array]:
        """The pairs of coordinates that the products hold, the pairs of multipliers, and the
        coefficient of each of the first under each of the second."""
        left, right = self._left, self._right
        pairs = _product(left.matrix, right.matrix).tocoo()
        columns, moment = _distinct_pairs(left.column[pairs.row], right.column[pairs.col])
        scales, scale = _distinct_pairs(left.multiplier[pairs.row], right.multiplier[pairs.col])
        shape = (scales.shape[1], columns.shape[1])
        return columns, scales, csr_array((pairs.data, (scale, moment)), shape=shape)

    def _placing(self, i: IntArray, j: IntArray) -> csr_array:
        """The matrix that adds the coefficient of each z[i] z[j] to H, g or c."""
        size, pattern = self._left.size, self._pattern
        low, high = np.minimum(i, j), np.maximum(i, j)
        places = np.where(high < size, pattern.position(i, j), self._entries + low)
        weights = np.where((i == j) & (high < size), 2.0, 1.0)
        shape = (self._entries + size + 1, len(i))
        return csr_array((weights, (places, np.arange(len(i)))), shape=shape)


def _distinct_pairs(a: IntArray, b: IntArray) -> tuple[IntArray, IntArray]:
    """With shape (2, pair), whatever their order, and the number of each given pair."""
    count = max(a.max(initial=0), b.max(initial=0)) + 1
    keys, which = np.unique(np.minimum(a, b) * count + np.maximum(a, b), return_inverse=True)
    return np.array(np.divmod(keys, count)), which


def _product(a: csr_array, b: csr_array) -> csr_array:
    """aᵀ b, by BLAS if they are dense."""
    if 8 * a.nnz > np.prod(a.shape) and 8 * b.nnz > np.prod(b.shape):
        return csr_array(a.toarray().T @ b.toarray())
    return (a.T @ b).tocsr()
