"""Sums and products arranged so that BLAS makes the passes over the large arrays."""

from collections.abc import Sequence
from functools import reduce
from operator import methodcaller
from typing import Any

import numpy as np

from .tape import Tape, Value

_LARGE = 32
_FACTORS = 1000  # of at most 2, whose product cannot overflow


def softplus(x: np.ndarray) -> np.ndarray:
    """Several times faster than ``np.logaddexp``, which has no vector loop."""
    result = _exp_of_minus_size(x)
    np.log1p(result, out=result)
    result += np.maximum(x, 0.0)
    return result


def _summed_softplus(x: np.ndarray) -> np.ndarray:
    """A logistic likelihood then takes one log for many rows."""
    factors = _exp_of_minus_size(x := x.reshape(-1, x.shape[-1]))
    factors += 1.0
    products = [factors[i : i + _FACTORS].prod(axis=0) for i in range(0, len(x), _FACTORS)]
    return np.asarray(np.log(products).sum(axis=0) + np.maximum(x, 0.0, out=factors).sum(axis=0))


def _exp_of_minus_size(x: np.ndarray) -> np.ndarray:
    result = np.abs(x)
    return np.exp(np.negative(result, out=result), out=result)


def factored(value: Value) -> tuple[list[Value], Value]:
    """``value`` as any factors that are the same for all its elements, and the rest."""
    if value.call is np.multiply and value.arguments[0].example.size == 1 < value.example.size:
        return [value.arguments[0]], value.arguments[1]
    return [], value


def chain(tape: Tape, call: Any, values: Sequence[Value]) -> Value:
    """Combine the small and the fixed operands first."""
    ordered = sorted(values, key=lambda value: (value.example.size, not value.fixed))

    def combine(a: Value, b: Value) -> Value:
        neutral = a.fixed and a.example.size == 1 and a.example.item() == call.identity
        return b if neutral and call in (np.add, np.multiply) else tape.emit(call, a, b)

    return reduce(combine, ordered)


def multiply(tape: Tape, factors: Sequence[Value]) -> Value:
    """A product with its scalar factors applied last, where a sum can take them out."""
    parts = [part for scalars, rest in map(factored, factors) for part in (*scalars, rest)]
    scalars = [part for part in parts if part.example.size == 1]
    arrays = [part for part in parts if part.example.size != 1]
    groups = [chain(tape, np.multiply, group) for group in (scalars, arrays) if group]
    return chain(tape, np.multiply, groups)


def add(tape: Tape, terms: Sequence[Value]) -> Value:
    """A sum, in which all the terms that are a scalar times a data column share one product."""
    shape = np.broadcast_shapes(*(term.shape for term in terms))
    scalars, columns, rest = [], [], []
    for term in terms:
        small, large = term.arguments if term.call is np.multiply else (term, tape.constant(1.0))
        if small.example.size == 1 and not small.fixed and large.fixed:
            scalars.append(small)
            columns.append(np.broadcast_to(large.data, shape).ravel())
        else:
            rest.append(term)
    if len(scalars) < 2 or len(columns[0]) < _LARGE or not terms[0].is_real:
        return chain(tape, np.add, terms)
    design = np.array(columns, dtype=tape.real).T

    def predictor(*rows: np.ndarray) -> np.ndarray:
        return (design @ np.concatenate([row.reshape(1, -1) for row in rows])).reshape(*shape, -1)

    return chain(tape, np.add, [tape.emit(predictor, *scalars, work=design.size // 4), *rest])


def total(tape: Tape, x: Value, axes: tuple[int, ...]) -> Value:
    """``x`` summed over ``axes``, without first forming a product that ``x`` stands for."""
    if x.example.size < _LARGE or not x.is_real or x.fixed:
        return tape.emit(lambda a: np.add.reduce(a, axis=axes), x, work=x.example.size)
    shape, size = x.shape, x.example.size
    kept = tuple(length for axis, length in enumerate(shape) if axis not in axes)
    scalars, x = factored(x)
    arrays = list(x.arguments) if x.call is np.multiply else []
    arrays = [*x.arguments] * 2 if x.call is np.square else arrays
    if np.prod(kept) > 1:
        given = [*range(len(shape)), ...]
        left: Any = [axis for axis in given if axis not in axes]

        def contracted(*factors: np.ndarray) -> np.ndarray:
            operands: list[Any] = [part for each in factors for part in (each, given)]
            return np.einsum(*operands, left)

        result = tape.emit(contracted, *(arrays or [x]), work=size)
    elif x.call is softplus and not kept:
        result = tape.emit(_summed_softplus, *x.arguments, work=7 * size)
    else:
        if not arrays or any(array.shape != shape for array in arrays):
            arrays = [tape.constant(np.ones(shape)), x]

        def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            a, b = a.reshape(size, -1), b.reshape(size, -1)
            sums = a[:, 0] @ b if a.shape[1] == 1 else np.einsum("ij,ij->j", a, b)
            return sums.reshape(*kept, -1) if kept else sums

        result = tape.emit(inner, *arrays, work=size // 2)
    flat = methodcaller("reshape", *[1] * len(kept), -1)
    return chain(tape, np.multiply, [result, *(tape.emit(flat, each) for each in scalars)])
