"""Write the variables of a graph as sparse polynomials, of degree two at most, in latent ones.

A *form* is a sparse matrix with a row for each element of a variable and a column for each
monomial. A monomial is a multiplier times a latent coordinate, or times 1, or times a product of
two affine rows. A multiplier is a product of elements of variables that hold no latent one.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Variable
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from scipy.sparse import csr_array, vstack

from ....arrays import FloatArray, IntArray
from ....model.linear import Affine
from ....numerics.sparsity import adder, ragged_range
from ..rewrites import scalar_op
from .degrees import core_op, is_square
from .traced import WRITES, Traced, reduces

MOST_ENTRIES = 30_000_000


class TooDenseError(Exception):
    """A form would not fit in memory."""


class Forms:
    """``columns`` numbers each element of the latent variables, with -1 for one that is given.

    Attributes
    ----------
    size : int
        The number of latent coordinates, which is also the column of 1. Products follow it.
    count : int
        The number of multipliers. The first is 1.
    given : list of Variable
        What the multipliers are made of.
    """

    def __init__(
        self,
        traced: Traced,
        degrees: Mapping[Variable, float],
        columns: Mapping[Variable, IntArray],
    ) -> None:
        self._traced, self._degrees = traced, degrees
        self.size = max(int(each.max(initial=-1)) for each in columns.values()) + 1
        self.column, self.multiplier = np.arange(self.size + 1), np.zeros(self.size + 1, dtype=int)
        self.given: list[Variable] = []
        self._levels: list[tuple[int, IntArray, IntArray]] = []
        self.count = 1
        self.products: list[tuple[csr_array, csr_array]] = []
        self._found: dict[Variable, csr_array] = {}
        for variable, own in columns.items():
            form = self._unit(np.where(own < 0, self.size, own))
            if (own < 0).any():
                held = self._times(form * (own < 0)[:, None], variable, np.arange(len(own)))
                form = self._sum(form * (own >= 0)[:, None], held)
            self._found[variable] = form

    def __getitem__(self, variable: Variable) -> csr_array:
        if variable not in self._degrees:
            return self.constant(variable)
        waiting = [variable]  # a graph can be deeper than Python's stack
        while variable not in self._found:
            inputs = waiting[-1].owner.inputs
            if missing := [x for x in inputs if x in self._degrees and x not in self._found]:
                waiting.append(missing[0])
            else:
                self._found[waiting[-1]] = self._rule(waiting[-1])
                waiting.pop()
        return self._widened(self._found[variable])

    def constant(self, variable: Variable, size: int | None = None) -> csr_array:
        """A variable that holds no latent one. One from outside the graph needs its ``size``."""
        positions = np.arange(self._traced.size(variable) if size is None else size)
        ones = self._unit(np.full(len(positions), self.size))
        return self._times(ones, variable, positions, outside=size is not None)

    def stacked(self, forms: list[csr_array]) -> csr_array:
        empty = csr_array((0, len(self.column)))
        return vstack([empty, *map(self._widened, forms)], format="csr")

    def affine(self, form: csr_array) -> Affine:
        """A form with no products, over just the monomials that it uses."""
        form = csr_array(form)
        form.eliminate_zeros()
        is_used = np.bincount(form.indices, minlength=self.size + 1) > 0
        is_used[self.size] = True
        place, used = np.cumsum(is_used) - 1, np.flatnonzero(is_used)
        matrix = csr_array(
            (form.data, place[form.indices], form.indptr), (form.shape[0], len(used))
        )
        return Affine(matrix, self.column[used], self.multiplier[used], self.size)

    def weighted(
        self, form: csr_array, coefficients: FloatArray, multipliers: IntArray
    ) -> csr_array:
        """Each row times a coefficient and a multiplier."""
        form = csr_array(form * coefficients[:, None])
        return self._extended(form, -1, multipliers) if multipliers.any() else form

    def multipliers(self, given: list[FloatArray], count: int) -> FloatArray:
        """With shape (multiplier, point), from the values of ``given`` with the batch first."""
        values, start = np.ones((self.count, count)), 1
        for source, parents, elements in self._levels:
            factors = (values if source < 0 else given[source].reshape(count, -1).T)[elements]
            # A branch that is not taken may hold anything.
            values[start : start + len(parents)] = np.where(
                factors == 0, 0, values[parents] * factors
            )
            start += len(parents)
        return values

    def slopes(self, given: list[FloatArray], slopes: FloatArray) -> list[FloatArray]:
        """Those in the values of ``given``, from those in the multipliers."""
        count = slopes.shape[1]
        values, slopes, end = self.multipliers(given, count), slopes.copy(), self.count
        found = [np.zeros((each[0].size, count)) for each in given]
        for source, parents, elements in reversed(self._levels):
            own, end = slopes[end - len(parents) : end], end - len(parents)
            factors = (values if source < 0 else given[source].reshape(count, -1).T)[elements]
            np.add.at(slopes if source < 0 else found[source], elements, own * values[parents])
            np.add.at(slopes, parents, np.where(own == 0, 0, own * factors))
        return [each.T.reshape(like.shape) for each, like in zip(found, given, strict=True)]

    def _rule(self, output: Variable) -> csr_array:
        traced, node, op = self._traced, output.owner, scalar_op(output)
        inputs, shape = node.inputs, traced.shape(output)

        def spread(x: Variable) -> csr_array:
            return self[x] if traced.shape(x) == shape else _rows(self[x], places(x))

        def places(x: Variable) -> IntArray:
            return traced.numbered(x, shape).ravel()

        if moved := traced.movement(output):
            return _rows(self.stacked([self[x] for x in moved[0]]), moved[1].ravel())
        if isinstance(op, ps.Add):
            return self._sum(*map(spread, inputs))
        if isinstance(op, ps.Sub):
            return self._sum(spread(inputs[0]), -spread(inputs[1]))
        if isinstance(op, ps.Neg):
            return -self[inputs[0]]
        if is_square(output, traced):
            return self._product(form := spread(inputs[0]), form)
        if isinstance(op, ps.Mul):
            latent = {x: spread(x) for x in inputs if x in self._degrees}
            form = reduce(self._product, [latent[x] for x in inputs if x in latent])
            for x in (x for x in inputs if x not in latent):
                form = self._times(form, x, places(x))
            return form
        if isinstance(op, ps.TrueDiv):
            return self._times(spread(inputs[0]), inputs[1], places(inputs[1]), lambda x: 1.0 / x)
        if isinstance(op, ps.Switch):
            return self._switch(output)
        if isinstance(node.op, CheckParameterValue):
            guard = pt.switch(
                pt.all([pt.as_tensor(each) for each in inputs[1:]]), np.zeros(shape), -np.inf
            )
            return self._sum(self[inputs[0]], self.constant(guard, traced.size(output)))
        if reduces(output, ps.Add):
            return adder(traced.destinations(output).ravel(), traced.size(output)) @ self[inputs[0]]
        if isinstance(node.op, WRITES):
            written = traced.numbered(inputs[0])[traced.index(node)]
            added = _rows(self[inputs[1]], traced.numbered(inputs[1], written.shape).ravel())
            return self._sum(adder(written.ravel(), traced.size(output)) @ added, self[inputs[0]])
        if isinstance(node.op, CumOp):
            own = np.moveaxis(traced.numbered(output), node.op.axis, -1)
            _check(own.size * own.shape[-1] * (1 + self[inputs[0]].nnz / own.size) / 2)
            later, earlier = (own[..., each].ravel() for each in np.tril_indices(own.shape[-1]))
            return adder(later, own.size) @ _rows(self[inputs[0]], earlier)
        if lookup := traced.lookup(node):
            count = len(lookup.steps)
            _check(lookup.first.size * count)
            chosen = pt.eq(pt.as_tensor(lookup.key).ravel()[:, None] % count, np.arange(count))
            options = _rows(self[inputs[0]], (lookup.first[..., None] + lookup.steps).ravel())
            elements = (lookup.used[..., None] * count + np.arange(count)).ravel()
            options = self._times(options, chosen, elements, outside=True)
            return adder(np.arange(len(elements)) // count, traced.size(output)) @ options
        return self._matrix_product(output)

    def _switch(self, output: Variable) -> csr_array:
        traced, (condition, *branches) = self._traced, output.owner.inputs
        shape, forms = traced.shape(output), []
        places, library = (
            traced.numbered(condition, shape).ravel(),
            np if traced.is_fixed(condition) else pt,
        )
        for side, x in enumerate(branches):
            if x in self._degrees:
                form = _rows(self[x], traced.numbered(x, shape).ravel())
                forms.append(
                    self._times(
                        form,
                        condition,
                        places,
                        partial(_taken, library, side),
                    )
                )
            else:  # it may be infinite, which no factor of 0 would cancel
                own = pt.switch(condition, *((x, 0.0), (0.0, x))[side])
                forms.append(self.constant(pt.broadcast_to(own, shape), traced.size(output)))
        return self._sum(*forms)

    def _matrix_product(self, output: Variable) -> csr_array:
        """Of matrices or of stacks of them. A triangular solve multiplies by an inverse."""
        traced, (a, b), core = self._traced, output.owner.inputs, core_op(output)
        left, right, function = traced.numbered(a), traced.numbered(b), None
        if not isinstance(core, Dot):
            right = right[..., None] if core.b_ndim == 1 else right
            identity = np.eye(left.shape[-1]).reshape(*[1] * (a.ndim - 2), *left.shape[-2:])
            options = {"lower": core.lower, "unit_diagonal": core.unit_diagonal, "b_ndim": 2}
            function = pt.linalg.solve_triangular(a, identity, **options)
        elif left.ndim == 2 and traced.is_fixed(a) and right.shape[1] == 1:
            matrix = csr_array(traced.value(a).astype(float))
            _check(matrix.nnz * self[b].nnz / max(len(right), 1))
            return matrix @ self[b]
        _check(traced.size(output) * left.shape[-1])
        # Axes: the stack, the result's row and column, and the one that is summed.
        left, right = np.broadcast_arrays(
            left[..., :, None, :], right.swapaxes(-1, -2)[..., None, :, :]
        )
        rows = np.arange(left.size) // max(left.shape[-1], 1)
        left, right = left.ravel(), right.ravel()
        if function is not None:
            terms = self._times(_rows(self[b], right), function, left, outside=True)
        elif a not in self._degrees:
            terms = self._times(_rows(self[b], right), a, left)
        elif b not in self._degrees:
            terms = self._times(_rows(self[a], left), b, right)
        else:
            terms = self._product(_rows(self[a], left), _rows(self[b], right))
        return adder(rows, traced.size(output)) @ terms

    def _times(
        self,
        form: csr_array,
        factor: Variable,
        elements: IntArray,
        function: Callable[[Any], Any] | None = None,
        outside: bool = False,
    ) -> csr_array:
        """Each row times an element of ``function(factor)``."""
        form, function = csr_array(form), function or (lambda x: x)
        if not outside and self._traced.is_fixed(factor):
            values = np.ravel(function(self._traced.value(factor)))[elements]
            data = form.data * np.repeat(values, np.diff(form.indptr))
            form = csr_array((data, form.indices.copy(), form.indptr.copy()), form.shape)
            form.eliminate_zeros()
            return form
        self.given.append(function(pt.as_tensor(factor)))
        return self._extended(form, len(self.given) - 1, elements)

    def _extended(self, form: csr_array, source: int, elements: IntArray) -> csr_array:
        """With each monomial times an element of ``given[source]``, or else a multiplier."""
        count = int(elements.max(initial=0)) + 1
        keys = form.indices.astype(int) * count + np.repeat(elements, np.diff(form.indptr))
        keys, which = _distinct(keys)
        old, element = np.divmod(keys, count)
        pairs, new = _distinct(self.multiplier[old] * count + element)
        self._levels.append((source, *np.divmod(pairs, count)))
        indices = len(self.column) + which
        self.column = np.r_[self.column, self.column[old]]
        self.multiplier = np.r_[self.multiplier, self.count + new]
        self.count += len(pairs)
        return csr_array((form.data, indices, form.indptr), (form.shape[0], len(self.column)))

    def _product(self, left: csr_array, right: csr_array) -> csr_array:
        first = self.size + 1 + sum(each.shape[0] for each, _ in self.products)
        self.products.append((left, right))
        count, start = left.shape[0], len(self.column)
        self.column = np.r_[self.column, first + np.arange(count)]
        self.multiplier = np.r_[self.multiplier, np.zeros(count, dtype=int)]
        return self._unit(start + np.arange(count))

    def _unit(self, monomials: IntArray) -> csr_array:
        count = len(monomials)
        return csr_array(
            (np.ones(count), monomials, np.arange(count + 1)), (count, len(self.column))
        )

    def _sum(self, *forms: csr_array) -> csr_array:
        return reduce(csr_array.__add__, [self._widened(csr_array(form)) for form in forms])

    def _widened(self, form: csr_array) -> csr_array:
        form = csr_array(form)
        form.resize((form.shape[0], len(self.column)))
        return form


def _taken(library: Any, side: int, condition: Any) -> Any:
    """1 where a switch takes this side, in NumPy or in PyTensor."""
    return library.where(condition, 1.0 - side, 0.0 + side)


def _rows(form: csr_array, rows: IntArray) -> csr_array:
    lengths = np.diff(form.indptr)[rows]
    _check(lengths.sum())
    entries = np.repeat(form.indptr[rows], lengths) + ragged_range(lengths)
    parts = form.data[entries], form.indices[entries], np.r_[0, np.cumsum(lengths)]
    return csr_array(parts, (len(rows), form.shape[1]))


def _distinct(keys: IntArray) -> tuple[IntArray, IntArray]:
    """``np.unique`` with its inverse, by counting where that beats sorting."""
    if not len(keys) or keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def _check(entries: float) -> None:
    if entries > MOST_ENTRIES:
        raise TooDenseError
