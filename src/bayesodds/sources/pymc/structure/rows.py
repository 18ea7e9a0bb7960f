"""Put a few weighted rows in place of a likelihood's many.

Equal rows are evaluated once. If the term is quadratic in each row's data, as a normal's is, any
rows with the same mean and covariance have the same sum.
"""

from collections.abc import Callable
from functools import cache
from math import inf

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Variable
from pytensor.tensor import subtensor
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.special import LogAddExp, LogSoftmax, LogSumExp, Softmax, XLog1PY, XLogY
from scipy.linalg import helmert

from ....arrays import FloatArray
from ..rewrites import scalar_op
from .degrees import core_op, is_square
from .traced import Traced, reduces

# Rewriting the graph takes longer than it saves for fewer rows, or for moments of fewer numbers,
# than these. A model of many coordinates has a long run, and so lower limits.
_FEWEST_ROWS, _FEWEST_NUMBERS, _MANY = (1000, 100), (50_000, 0), 12
_MOST_COLUMNS = 300  # of data whose covariance is taken

type _Builder = Callable[[int], Variable]  # a variable at so many new rows


class _CoupledRowsError(Exception):
    """The graph does not show that each row is a function of that row's data alone."""


def merged(term: Variable, traced: Traced, dim: int) -> Variable | None:
    """A term with the same sum over at most half as many rows, in ``dim`` coordinates."""
    checks = []
    while term.owner and isinstance(term.owner.op, CheckParameterValue):
        checks.append(term.owner)
        term = term.owner.inputs[0]
    if term.ndim != 1 or traced.size(term) < _FEWEST_ROWS[dim > _MANY]:
        return None
    rows = _Rows(traced, traced.size(term))
    try:
        build = rows.builder(term)
        conditions = [[rows.condition(each) for each in check.inputs[1:]] for check in checks]
    except _CoupledRowsError:
        return None
    if (weights := rows.choose(_FEWEST_NUMBERS[dim > _MANY])) is None:
        return None
    result = weights * build(len(weights))
    for check, own in zip(checks[::-1], conditions[::-1], strict=True):
        result = check.op(result, *(condition(len(weights)) for condition in own))
    return result


class _Rows:
    """Follows the first axis down the graph, to the data that it reads."""

    def __init__(self, traced: Traced, count: int) -> None:
        self._traced, self._count = traced, count
        self._data: dict[Variable, np.ndarray] = {}
        self._builders: dict[Variable, _Builder] = {}
        self._degrees: dict[Variable, float] = {}  # as polynomials in a row's data

    def choose(self, fewest_numbers: int) -> FloatArray | None:
        """Replace the data with fewer rows, and give their weights."""
        columns = [value.reshape(self._count, -1) for value in self._data.values()]
        kinds = np.zeros(self._count, dtype=int)
        for column in (column for each in columns for column in each.T):
            levels, codes = np.unique(column, return_inverse=True)
            distinct, kinds = np.unique(kinds * len(levels) + codes, return_inverse=True)
            if len(distinct) > self._count / 2:
                is_quadratic = max(self._degrees.values()) <= 2
                is_large = sum(each.size for each in columns) >= fewest_numbers
                return self._by_moments(columns) if is_quadratic and is_large else None
        _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
        self._data = {x: value[first].astype(x.dtype) for x, value in self._data.items()}
        return counts.astype(float)

    def _by_moments(self, columns: list[np.ndarray]) -> FloatArray | None:
        """Not for data with many zeros, which may be all that keeps some coordinates apart."""
        size = sum(each.shape[1] for each in columns) + 1
        if size > min(self._count / 2, _MOST_COLUMNS):
            return None
        table = np.hstack(columns, dtype=float)
        if not np.isfinite(table).all() or (table == 0).mean() > 0.5:
            return None
        root = np.linalg.qr(table - (mean := table.mean(axis=0)), mode="r")
        table = mean + np.sqrt(size / self._count) * helmert(size).T @ root
        parts = np.split(table, np.cumsum([each.shape[1] for each in columns[:-1]]), axis=1)
        for (x, old), part in zip(self._data.items(), parts, strict=True):
            self._data[x] = part.reshape(size, *old.shape[1:])
        return np.full(size, self._count / size)

    def condition(self, x: Variable) -> _Builder:
        """What holds for every row holds for every distinct one."""
        if x.owner and not self._traced.is_fixed(x):
            is_all = reduces(x, ps.AND) and not x.ndim
            if is_all and self._has_rows(x.owner.inputs[0]):
                return self._applied(x, [self.builder(x.owner.inputs[0])])
            if is_all or isinstance(x.owner.op, ScalarFromTensor | MakeVector):
                return self._applied(x, list(map(self.condition, x.owner.inputs)))
        return lambda rows: x

    def builder(self, x: Variable) -> _Builder:
        """A variable whose first axis is broadcast stays as it is."""
        if not self._has_rows(x):
            return lambda rows: x
        if x not in self._builders:
            if self._traced.is_fixed(x):
                self._data[x], self._degrees[x] = self._traced.value(x), 1
                self._builders[x] = cache(lambda rows: pt.constant(self._data[x]))
            else:
                self._builders[x] = cache(self._rule(x))
                self._degrees[x] = self._degree(x)
        return self._builders[x]

    def _has_rows(self, x: Variable) -> bool:
        return self._traced.shape(x)[:1] == (self._count,)

    def _degree(self, x: Variable) -> float:
        op, degrees = scalar_op(x), [self._degrees.get(each, 0) for each in x.owner.inputs]
        if is_square(x, self._traced):
            return 2 * degrees[0]
        if isinstance(op, ps.Mul) or isinstance(core_op(x), Dot):
            return sum(degrees)
        is_linear = isinstance(op, ps.Add | ps.Sub | ps.Neg) or reduces(x, ps.Add)
        is_linear |= isinstance(x.owner.op, DimShuffle | subtensor.Subtensor | Alloc | Join)
        is_linear |= isinstance(op, ps.TrueDiv) and not degrees[1]
        is_linear |= isinstance(core_op(x), SolveTriangular) and not degrees[0]
        return max(degrees) if is_linear else inf

    def _rule(self, x: Variable) -> _Builder:
        if (node := x.owner) is None:
            raise _CoupledRowsError
        op, (first, *others) = node.op, node.inputs
        same: list[_Builder] = [self._unchanged(each) for each in node.inputs]
        is_across = isinstance(op, CAReduce | LogSumExp | Softmax | LogSoftmax | CumOp | Join)
        is_stacked = isinstance(op, Blockwise) and op.batch_ndim(node)
        if scalar_op(x) or is_stacked or isinstance(op, LogAddExp | XLogY | XLog1PY):
            return self._applied(x, list(map(self.builder, node.inputs)))
        if is_across and op.axis is not None and np.all(np.atleast_1d(op.axis) % first.ndim):
            return self._applied(x, list(map(self.builder, node.inputs)))
        keeps_rows = isinstance(op, DimShuffle) and op.new_order[0] == 0
        is_sliced = isinstance(op, subtensor.Subtensor) and op.idx_list[0] == slice(None)
        if keeps_rows or is_sliced or isinstance(op, Dot):
            return self._applied(x, [self.builder(first), *same[1:]])
        if isinstance(op, Alloc):
            source = self.builder(first) if first.ndim == x.ndim else same[0]
            return lambda rows: pt.alloc(source(rows), rows, *self._traced.shape(x)[1:])
        is_gather = isinstance(op, subtensor.AdvancedSubtensor) and op.idx_list == tuple(
            range(len(others))
        )
        if is_gather and all(
            self._traced.is_fixed(i) and i.ndim == others[0].ndim > 0 and i.dtype != "bool"
            for i in others
        ):
            column = (-1, *[1] * (others[0].ndim - 1))
            if self._has_rows(first) and np.array_equal(
                self._traced.value(others[0]), np.arange(self._count).reshape(column)
            ):

                def own_rows(rows: int) -> Variable:
                    return pt.constant(np.arange(rows).reshape(column))

                picks = [self.builder(first), own_rows, *map(self.builder, others[1:])]
                return self._applied(x, picks)
            return self._applied(x, [same[0], *map(self.builder, others)])
        raise _CoupledRowsError

    @staticmethod
    def _unchanged(x: Variable) -> _Builder:
        return lambda rows: x

    @staticmethod
    def _applied(x: Variable, inputs: list[_Builder]) -> _Builder:
        return lambda rows: x.owner.op.make_node(*(each(rows) for each in inputs)).outputs[x.index]
