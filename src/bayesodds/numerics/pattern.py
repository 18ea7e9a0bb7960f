"""Where the entries of a sparse symmetric matrix, and of its Cholesky factor, are stored.

A sparse head holds independent blocks, trees, series and fields. A dense border holds the fixed
effects, and all but the largest of crossed factors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array, eye_array, triu
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from ..arrays import IntArray
from .sparsity import ragged_range

SMALL = 16  # up to this order NumPy's loop over the batch beats a LAPACK call for each matrix
_COMPILED = 20_000  # the work that a head must save to be worth starting the compiler
_SPARSE_SHARE = 0.04  # a coupling this sparse is multiplied as a sparse matrix


@dataclass(frozen=True, eq=False)
class Pattern:
    """The first coordinates of ``order`` make the ``head``, a lower triangle with its fill.

    A matrix is stored flat: the head by columns, the coupling and then the border by rows. If the
    coupling between the two is sparse, only the entries in ``coupling`` are stored.
    """

    order: IntArray
    head: csc_array
    coupling: csr_array | None = None

    @classmethod
    def of(cls, adjacency: csr_array, kinds: IntArray) -> "Pattern":
        """With the cheapest border: the busiest coordinates, or the busiest ``kinds``.

        Each choice is judged by the envelope that would hold its head, which takes no time to find.
        """
        size, degrees = len(kinds), np.diff(adjacency.indptr)
        typical = (np.bincount(kinds, degrees) / np.bincount(kinds).clip(1))[kinds]
        least, inner, coupling = _work(0, 0, 0, size, None), np.arange(0), None
        for busyness in (typical, np.floor(np.log2(degrees.clip(1)))):
            for level in np.unique(busyness)[:: 1 + len(np.unique(busyness)) // 8]:
                own, others = np.flatnonzero(busyness <= level), np.flatnonzero(busyness > level)
                widths, links = _envelope(adjacency[own][:, own]), adjacency[others][:, own]
                band = widths.any()
                is_sparse = not band and 1e5 < np.prod(links.shape) > links.nnz / _SPARSE_SHARE
                links = links.sorted_indices() if is_sparse else None
                below = 0.7 * widths  # minimum degree fills less of it
                work = _work(len(own), below.sum(), np.square(below).sum(), len(others), links)
                if (work := work + _COMPILED * bool(band)) < least:
                    least, inner, coupling = work, own, links
        order, head = _eliminated(adjacency[inner][:, inner])
        return cls(np.r_[inner[order], np.setdiff1d(np.arange(size), inner)], head, coupling)

    @property
    def sparse(self) -> int:
        return int(self.head.shape[0])

    @property
    def border(self) -> int:
        return len(self.order) - self.sparse

    @property
    def is_diagonal(self) -> bool:
        """Whether the head is."""
        return bool(self.head.nnz == self.sparse)

    @cached_property
    def coupling_by_columns(self) -> tuple[IntArray, IntArray, IntArray]:
        """Where its columns start, their rows, and the stored entry that each of those is."""
        assert self.coupling is not None
        numbered = self.coupling.astype(int)
        numbered.data = np.arange(numbered.nnz)
        columns = numbered.tocsc()
        return columns.indptr.astype(int), columns.indices.astype(int), columns.data

    @cached_property
    def probes(self) -> IntArray:
        """For each coordinate, which of a few sums of unit vectors holds it.

        Drawn with those as noise, two stored neighbours have their exact covariance in all, since
        no sum holds two coordinates from the same part of the head.
        """
        parts = connected_components(self.head, directed=False)[1]
        places = np.empty(self.sparse, dtype=int)
        places[np.argsort(parts, kind="stable")] = ragged_range(np.bincount(parts))
        return np.r_[places, places.max(initial=-1) + 1 + np.arange(self.border)]

    @cached_property
    def work(self) -> float:
        """Of a factorisation, in array elements."""
        below = np.diff(self.head.indptr).astype(float) - 1
        return _work(self.sparse, below.sum(), below @ below, self.border, self.coupling)

    @property
    def solve_work(self) -> float:
        _, coupled, dense = np.diff(self.ends, prepend=0)
        return float(10 * self.sparse + self.head.nnz + coupled / 2 + dense / 4)

    @property
    def ends(self) -> IntArray:
        """Where the head, the coupling and the border end in storage."""
        coupled = self.sparse * self.border if self.coupling is None else self.coupling.nnz
        return np.cumsum([self.head.nnz, coupled, self.border**2])

    def position(self, rows: IntArray, columns: IntArray) -> IntArray:
        """Where entries are stored, given their places in ``order``; anywhere if they are not."""
        high, low = np.maximum(rows, columns), np.minimum(rows, columns)
        n, ends = self.sparse, self.ends
        coupled = (high - n) * n + low
        if self.coupling is not None:
            coupled = _among(self.coupling, coupled)
        return np.select(
            [high < n, low < n],
            [_among(self.head.T, low * n + high), ends[0] + coupled],
            ends[1] + (high - n) * self.border + low - n,
        )


def _work(n: int, below: float, squares: float, m: int, coupling: csr_array | None) -> float:
    """For a head of order n, with this sum and sum of squares of its columns' lengths below the
    diagonal, and a border of m. LAPACK does some ten operations in the time of one element."""
    border = 10_000 * (m > SMALL) + 2000 * (m > 0) + m**3 / 30 + 20 * m * m
    if coupling is not None:
        return float(border + 3 * np.square(np.bincount(coupling.indices)).sum())
    return border + n * (30 + 10 * m + m * m / 10) + below * (10 + 2 * m) + 2 * squares


def _envelope(adjacency: csr_array) -> IntArray:
    """How far each row reaches left of the diagonal, in reverse Cuthill-McKee order."""
    place = np.argsort(reverse_cuthill_mckee(adjacency, symmetric_mode=True))
    rows, columns = place[np.array(adjacency.nonzero(), dtype=int)]
    np.maximum.at(widths := np.zeros(len(place), dtype=int), rows, rows - columns)
    return widths


def _eliminated(adjacency: csr_array) -> tuple[IntArray, csc_array]:
    """SuperLU's minimum degree order, and the factor's pattern in it."""
    size, links = adjacency.shape[0], triu(adjacency != 0, 1).astype(float)
    if not links.nnz:
        return np.arange(size), eye_array(size, format="csc")
    links = (links + links.T).tocsr()
    dominant = (diags_array(1 + links.sum(axis=1)) - links).tocsc()
    options = {"SymmetricMode": True}
    factor = splu(dominant, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    order = np.argsort(factor.perm_c)
    later = triu(links[order][:, order], 1, format="csr")
    below = [set(each.tolist()) for each in np.split(later.indices, later.indptr[1:-1])]
    columns = []
    for column, own in enumerate(below):
        columns.append([column, *(rows := sorted(own))])
        if rows:  # eliminating a coordinate joins its neighbours, through the first of them
            below[rows[0]].update(rows[1:])
    entries, starts = np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    return order, csc_array((np.ones(len(entries)), entries, starts), shape=(size, size))


def _among(stored: csr_array, flat: IntArray) -> IntArray:
    """The number of each stored entry, from its place in the flattened matrix."""
    entries = stored.tocoo()
    keys = entries.row.astype(int) * stored.shape[1] + entries.col
    return np.searchsorted(keys[:-1], flat)
