"""Rules for matrix products, factorisations and stacks of matrices."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from scipy.linalg import blas, lapack

from .elementwise import spread
from .shapes import reshaped
from .tape import Tape, Value, VaryingShapeError, batch_size, rule

# Up to this order, looping over rows across the batch beats calling LAPACK at each point.
_SMALL = 12


def _leading(a: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(a.transpose(2, 0, 1))


@rule.register(Dot)
def _dot(op: Any, tape: Tape, node: Apply, left: Value, right: Value) -> Value:
    (m, n), (_, p) = left.shape, right.shape
    work = m * n * p // 4
    if n == 1:
        return tape.emit(lambda a, b: a * b.reshape(1, p, -1), left, right)
    kind = np.result_type(left.example, right.example)
    kind = tape.real if kind.kind == "f" and not (left.fixed and right.fixed) else kind
    if left.fixed:
        matrix = left.data.astype(kind, copy=False)
        return tape.emit(
            lambda b: (matrix @ b.reshape(n, p * b.shape[-1])).reshape(m, p, b.shape[-1]),
            right,
            work=work,
        )
    if right.fixed:
        transposed = right.data.T.astype(kind, copy=False)
        return tape.emit(lambda a: transposed @ a, left, work=work)
    if min(m, n, p) <= 4:
        return tape.emit(lambda a, b: np.einsum("ik...,kj...->ij...", a, b), left, right, work=work)
    return tape.emit(
        lambda a, b: (_leading(a) @ _leading(b)).transpose(1, 2, 0), left, right, work=work
    )


@rule.register(Cholesky)
def _cholesky(op: Any, tape: Tape, node: Apply, x: Value) -> Value:
    """NaN where the matrix is not positive definite, as in PyTensor."""
    n = x.shape[0]

    def by_columns(a: np.ndarray) -> np.ndarray:
        factor = np.zeros(a.shape, np.result_type(a, np.float32))
        for j in range(n):
            column = a[j:, j] - (factor[j:, :j] * factor[j, :j]).sum(axis=1)
            factor[j:, j] = column / np.sqrt(column[0])
        return np.where(factor[-1, -1] > 0, factor, np.nan)

    def by_points(a: np.ndarray) -> np.ndarray:
        factors = _leading(a).astype(float)
        for matrix in factors:
            upper, failed = lapack.dpotrf(matrix.T, lower=False, overwrite_a=True)
            matrix[...] = np.nan if failed else upper.T
        return factors.transpose(1, 2, 0)

    lower = by_columns if n <= _SMALL else by_points
    call = lower if op.lower else lambda a: lower(a.swapaxes(0, 1)).swapaxes(0, 1)
    return tape.emit(call, x, work=n**3 // 10 + 5 * n * n)


@rule.register(SolveTriangular)
def _solve_triangular(op: Any, tape: Tape, node: Apply, matrix: Value, right: Value) -> Value:
    n = matrix.shape[0]

    def solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # Solving the transposed system from the right leaves both arrays in BLAS's order.
        trsm = blas.get_blas_funcs("trsm", (a, b))
        return trsm(1.0, a.T, b.T, side=1, lower=not op.lower, diag=op.unit_diagonal).T

    def shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return solve(a[..., 0], b.reshape(n, -1)).reshape(b.shape)

    def by_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        result = np.empty((*b.shape[:-1], batch_size(a, b)), np.result_type(a, b, np.float32))
        for i in range(n) if op.lower else reversed(range(n)):
            done = slice(i) if op.lower else slice(i + 1, n)
            result[i] = b[i] - np.einsum("k...,kj...->j...", a[i, done], result[done])
            if not op.unit_diagonal:
                result[i] /= a[i, i]
        return result

    def by_points(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        b = np.broadcast_to(b, (*b.shape[:-1], a.shape[-1]))
        return np.array(list(map(solve, _leading(a), _leading(b)))).transpose(1, 2, 0)

    columns = reshaped(tape, right, (n, -1))
    few = n <= _SMALL or (columns.shape[1] == 1 and n <= 4 * _SMALL)
    call = shared if matrix.fixed else by_rows if few else by_points
    work = n * columns.example.size // 4 + 2 * n * n
    return reshaped(tape, tape.emit(call, matrix, columns, work=work), right.shape)


def _solved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NaN where the matrix is singular, which NumPy would raise for the whole batch."""
    a, b = _leading(a), _leading(b)
    regular = np.isfinite(np.linalg.slogdet(a).logabsdet)[:, None, None]
    solution = np.linalg.solve(np.where(regular, a, np.eye(a.shape[1])), b)
    return np.where(regular, solution, np.nan).transpose(1, 2, 0)


@rule.register(Solve)
def _solve(op: Any, tape: Tape, node: Apply, matrix: Value, right: Value) -> Value:
    if op.assume_a != "gen":  # the other kinds read only a part of the matrix
        return tape.apply_plainly(node, [matrix, right])
    n = matrix.shape[0]
    columns = reshaped(tape, right, (n, -1))
    work = n**3 + n * columns.example.size + 500
    return reshaped(tape, tape.emit(_solved, matrix, columns, work=work), right.shape)


@rule.register(MatrixInverse)
def _inverse(op: Any, tape: Tape, node: Apply, matrix: Value) -> Value:
    n = matrix.shape[0]
    return tape.emit(_solved, matrix, tape.constant(np.eye(n)), work=2 * n**3 + 500)


@rule.register(Blockwise)
def _blockwise(op: Any, tape: Tape, node: Apply, *arguments: Value) -> Value | list[Value]:
    """Fold the op's own stack of inputs into the batch, and use the rule of its core op."""
    depth = op.batch_ndim(node)
    stack = np.broadcast_shapes(*(argument.shape[:depth] for argument in arguments))
    count = int(np.prod(stack))
    core = op._create_dummy_core_node(node.inputs)
    if count == 1:
        results = tape.apply(core, [reshaped(tape, a, a.shape[depth:]) for a in arguments])
        return [reshaped(tape, result, stack + result.shape) for result in results]

    shared = [a.fixed and np.prod(a.shape[:depth]) == 1 for a in arguments]
    inner = Tape(tape.real)
    cores = [
        Value(a.example[(0,) * depth], fixed=bool(same))
        for a, same in zip(arguments, shared, strict=True)
    ]
    try:
        routine = inner.finish([c for c in cores if not c.fixed], inner.apply(core, cores))
    except VaryingShapeError:
        return tape.apply_plainly(node, arguments)

    def fold(a: np.ndarray, size: int) -> np.ndarray:
        shape = a.shape[depth:-1]
        a = np.broadcast_to(a, (*stack, *shape, size)).reshape(count, *shape, size)
        return np.moveaxis(a, 0, -2).reshape(*shape, count * size)

    def unfold(a: np.ndarray, size: int) -> np.ndarray:
        shape = a.shape[:-1]
        a = np.broadcast_to(a, (*shape, count * size)).reshape(*shape, count, size)
        return np.moveaxis(a, -2, 0).reshape(*stack, *shape, size)

    def stacked(*arrays: np.ndarray) -> list[np.ndarray]:
        size = batch_size(*arrays)
        return [unfold(result, size) for result in routine(*(fold(a, size) for a in arrays))]

    parts = [
        spread(tape, a, stack + a.shape[depth:])
        for a, same in zip(arguments, shared, strict=True)
        if not same
    ]
    return tape.emit_many(stacked, *parts, work=count * routine.work)
