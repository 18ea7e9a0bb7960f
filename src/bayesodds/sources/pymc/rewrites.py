"""Rewrite a log density so that it is stable, and passes over its large arrays seldom."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue, local_remove_check_parameter
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import disconnected_grad, grad
from pytensor.graph import rewrite_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.null_type import NullType
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import Elemwise

_STEP = 1e-3  # of a central difference, relative to the scale on which a function changes


def as_tensor(variable: Variable) -> Variable:
    """A plain tensor, also for a variable from ``pymc.dims``."""
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def lowered(outputs: Sequence[Variable]) -> list[Variable]:
    """Copies of ``outputs`` over the same inputs, with no operations on labelled arrays."""
    return rewrite_graph([as_tensor(v) for v in outputs], include=("lower_xtensor",), clone=True)


def rebuilding(
    outputs: Sequence[Variable], new: dict[Variable, Variable], blockers: Iterable[Variable] = ()
) -> Iterator[Apply]:
    """Each node in turn, once ``new`` has a copy of it if it has any of the node's inputs.

    The caller may put replacements in ``new`` along the way, and their types may differ.
    """
    for node in toposort(outputs, blockers=blockers):
        if not new.keys().isdisjoint(node.inputs):
            copy = node.clone_with_new_inputs([new.get(x, x) for x in node.inputs], strict=False)
            new.update(zip(node.outputs, copy.outputs, strict=True))
        yield node


def stabilised(outputs: Sequence[Variable]) -> list[Variable]:
    """Copies of ``outputs`` over the same inputs, safe from overflow as PyMC makes them."""
    stable = rewrite_pregrad(_unguarded(lowered(outputs)))
    return _apply(stable, _log_complement, _merge_branches, _trust_sigmoid)


def _unguarded(outputs: list[Variable]) -> list[Variable]:
    """Without switches that keep a rounded sigmoid off 0 and 1, as Bambi's do. They would stop its
    log from being taken exactly."""
    copies: dict[Variable, Variable] = {}
    for node in rebuilding(outputs, copies):
        if isinstance(scalar_op(node.outputs[0]), ps.Switch):
            test, _, kept = (copies.get(x, x) for x in node.inputs)
            if isinstance(scalar_op(test), ps.EQ) and isinstance(scalar_op(kept), ps.Sigmoid):
                tested, end = test.owner.inputs
                end = get_underlying_scalar_constant_value(end, raise_not_constant=False)
                is_end = not isinstance(end, Variable) and end in (0, 1)
                if tested is kept and is_end and kept.type == node.outputs[0].type:
                    copies[node.outputs[0]] = kept
    return [copies.get(x, x) for x in outputs]


def with_gradients(value: Variable, inputs: Sequence[Variable]) -> list[Variable]:
    """A stabilised scalar and its gradients, simplified together so that they share their work.

    The gradients leave out parameter checks, which would zero them whole when one element fails.
    An input with no gradient, such as an integer, gets zeros.
    """
    (unchecked,) = _apply([value], local_remove_check_parameter)
    smooth = [x for x in inputs if x.dtype.startswith("float")]
    unchecked = _with_differences(unchecked, smooth)
    found = grad(unchecked, smooth, disconnected_inputs="ignore", null_gradients="return")
    slopes = {x: g for x, g in zip(smooth, found, strict=True) if not isinstance(g.type, NullType)}
    outputs = [value, *(slopes.get(x, as_tensor(x).zeros_like()) for x in inputs)]
    return rewrite_graph(lowered(outputs), include=("canonicalize", "stabilize"))


def _with_differences(value: Variable, inputs: Sequence[Variable]) -> Variable:
    """With the same value, but the incomplete gamma and beta functions' slopes in their shapes
    taken by differences. PyTensor sums a series for each, at 20 times the cost."""
    copies: dict[Variable, Variable] = {}
    for node in rebuilding([value], copies):
        if isinstance(scalar_op(node.outputs[0]), ps.BetaInc | ps.GammaInc | ps.GammaIncC):
            *shapes, x = (copies.get(x, x) for x in node.inputs)
            held = list(map(disconnected_grad, shapes))
            terms = [node.op(*held, x)]
            for i, shape in enumerate(shapes):
                if set(inputs).isdisjoint(graph_inputs([shape])):
                    continue
                step = _STEP * pt.minimum(held[i], pt.sqrt(held[i]))
                low, high = (
                    node.op(*held[:i], held[i] + way * step, *held[i + 1 :], x) for way in (-1, 1)
                )
                terms.append((shape - held[i]) * disconnected_grad((high - low) / (2 * step)))
            copies[node.outputs[0]] = pt.add(*terms)
    return copies.get(value, value)


def summed(term: Variable) -> Variable:
    """``term.sum()``, with whatever does not vary along the array taken outside the sum."""
    node = term.owner
    if term.ndim == 0 or node is None or all(term.broadcastable):
        return term.sum(dtype="float64")
    if isinstance(node.op, CheckParameterValue):
        return node.op(summed(node.inputs[0]), *node.inputs[1:])
    op = scalar_op(term)
    if isinstance(op, ps.Neg):
        return -summed(node.inputs[0])
    if isinstance(op, ps.Add | ps.Sub):
        parts = [summed(part) * (term.size / pt.maximum(part.size, 1)) for part in node.inputs]
        return pt.add(*parts) if isinstance(op, ps.Add) else parts[0] - parts[1]
    if isinstance(op, ps.Mul | ps.TrueDiv):
        factor, rest = _common_factor(term)
        if rest is not term:
            return factor * summed(rest)
    if isinstance(op, ps.Sqr) or (isinstance(op, ps.Pow) and _is_constant(node.inputs[1], 2)):
        factor, rest = _common_factor(node.inputs[0])
        return pt.sqr(factor) * pt.sqr(rest).sum(dtype="float64")
    return term.sum(dtype="float64")


def _common_factor(term: Variable) -> tuple[Variable, Variable]:
    """``term`` as a scalar times an array."""
    op, one = scalar_op(term), pt.constant(1.0, dtype="float64")
    if isinstance(op, ps.TrueDiv) and all(term.owner.inputs[1].broadcastable):
        factor, rest = _common_factor(term.owner.inputs[0])
        return factor / term.owner.inputs[1].squeeze(), rest
    if isinstance(op, ps.Mul):
        scalars = [x.squeeze() for x in term.owner.inputs if all(x.broadcastable)]
        arrays = [x for x in term.owner.inputs if not all(x.broadcastable)]
        if scalars and arrays:
            return pt.mul(one, *scalars), arrays[0] if len(arrays) == 1 else pt.mul(*arrays)
    return one, term


def scalar_op(variable: Variable) -> Any:
    """The function that an elementwise op applies."""
    op = variable.owner.op if variable.owner else None
    return op.scalar_op if isinstance(op, Elemwise) else op if isinstance(op, ps.ScalarOp) else None


def _is_constant(variable: Variable, value: float) -> bool:
    return (
        isinstance(variable, Constant) and variable.data.size == 1 and variable.data.item() == value
    )


def _apply(outputs: Sequence[Variable], *rewriters: object) -> list[Variable]:
    return rewrite_graph(
        list(outputs), include=(), custom_rewrite=dfs_rewriter(*rewriters), clone=True
    )


def _select(condition: Variable, a: Variable, b: Variable) -> Variable | None:
    """``switch(condition, a, b)``, applying once any function that both sides apply."""
    if isinstance(scalar_op(a), ps.Neg) and a.owner.inputs[0] is b:
        return pt.switch(condition, -1.0, 1.0) * b
    if isinstance(scalar_op(b), ps.Neg) and b.owner.inputs[0] is a:
        return pt.switch(condition, 1.0, -1.0) * a
    if scalar_op(a) is None or scalar_op(a) != scalar_op(b) or len(a.owner.inputs) != 1:
        return None
    (x,), (y,) = a.owner.inputs, b.owner.inputs
    inner = _select(condition, x, y)
    return a.owner.op(pt.switch(condition, x, y) if inner is None else inner)


@node_rewriter([Elemwise])
def _log_complement(fgraph: object, node: Apply) -> list[Variable] | None:
    """``log1p(-1 * sigmoid(x))``, which PyTensor leaves as it is, fails for x over 37."""
    (old,), (product, *_) = node.outputs[:1], node.inputs
    if not (isinstance(scalar_op(old), ps.Log1p) and isinstance(scalar_op(product), ps.Mul)):
        return None
    sign, *rest = product.owner.inputs
    if not (
        _is_constant(sign, -1) and len(rest) == 1 and isinstance(scalar_op(rest[0]), ps.Sigmoid)
    ):
        return None
    new = -pt.softplus(rest[0].owner.inputs[0])
    return [new] if old.type.is_super(new.type) else None


@node_rewriter([Elemwise])
def _merge_branches(fgraph: object, node: Apply) -> list[Variable] | None:
    """A logistic likelihood then takes one softplus a row, and not two."""
    (old,) = node.outputs[:1]
    new = _select(*node.inputs) if isinstance(scalar_op(old), ps.Switch) else None
    return [new] if new is not None and old.type.is_super(new.type) else None


@node_rewriter([Elemwise])
def _trust_sigmoid(fgraph: object, node: Apply) -> list[Variable] | None:
    """A sigmoid need not be computed just to check that it is at most one."""
    at_most_one = isinstance(scalar_op(node.outputs[0]), ps.LE) and _is_constant(node.inputs[1], 1)
    if at_most_one and isinstance(scalar_op(node.inputs[0]), ps.Sigmoid):
        return [pt.ones_like(node.inputs[0], dtype="bool")]
    return None
