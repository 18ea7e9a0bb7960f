"""Rules for elementwise operations, reductions and parameter checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import ProdWithoutZeros
from scipy import special

from . import sums
from .tape import Tape, Value, rule, widen


def _sigmoid(x: np.ndarray) -> np.ndarray:
    result = np.negative(x)
    np.exp(result, out=result)
    result += 1.0
    return np.reciprocal(result, out=result)


def _log_gamma(x: np.ndarray) -> np.ndarray:
    """Overflows where differences of log gammas would be rounding noise."""
    is_huge = x > (1e4 if x.dtype == np.float32 else 1e12)
    return special.gammaln(np.where(is_huge, np.inf, x) if is_huge.any() else x)


_FUNCTIONS: dict[type, Callable[..., Any]] = {
    ps.Softplus: sums.softplus,
    ps.Sigmoid: _sigmoid,
    ps.GammaLn: _log_gamma,
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.TriGamma: lambda x: special.polygamma(1, x),
    ps.Clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
}
_POWERS: dict[float, Callable[..., Any]] = {
    2: np.square,
    0.5: np.sqrt,
    -1: np.reciprocal,
    3: lambda x: x * x * x,
    -2: lambda x: 1 / (x * x),
}
_VARIADIC = ps.AND | ps.OR | ps.Maximum | ps.Minimum
_PASSES = {np.exp: 2, np.log: 2, np.log1p: 3, _sigmoid: 5, sums.softplus: 10}
_SLOW = (np.sin, np.cos, np.tan, np.arctan2, np.power, _log_gamma)
_SPECIAL_WORK = 30  # these and SciPy's special functions, in passes of plain arithmetic


def spread(tape: Tape, value: Value, shape: tuple[int, ...]) -> Value:
    """``value`` broadcast to ``shape``."""
    if value.shape == tuple(shape):
        return value
    return tape.emit(lambda x: np.broadcast_to(x, (*shape, x.shape[-1])), value)


def _cast(tape: Tape, value: Value, dtype: Any) -> Value:
    kind = widen(np.empty(0, dtype)).dtype
    if value.example.dtype == kind or (value.is_real and kind.kind == "f"):
        return value
    return tape.emit(lambda x: x.astype(kind), value)


def _function(op: Any) -> Callable[..., Any]:
    if type(op) in _FUNCTIONS:
        return _FUNCTIONS[type(op)]
    if spec := getattr(op, "nfunc_spec", None):
        module, _, name = spec[0].rpartition(".")
        return getattr(special if module else np, name)
    return np.vectorize(op.impl)


def _where(condition: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
    """``np.where``, which skips the copy if a guard lets every point through."""
    if chosen.shape == np.broadcast(condition, chosen, other).shape and condition.all():
        return chosen
    return np.where(condition, chosen, other)


@rule.register(Elemwise)
def _elemwise(op: Any, tape: Tape, node: Apply, *arguments: Value) -> Value | list[Value]:
    return rule(op.scalar_op, tape, node, *arguments)


@rule.register(ps.ScalarOp)
def _scalar(op: Any, tape: Tape, node: Apply, *arguments: Value) -> Value | list[Value]:
    if len(node.outputs) > 1:
        return tape.emit_many(_function(op), *arguments)
    dtype = node.outputs[0].dtype
    if isinstance(op, ps.Cast | ps.Identity):
        return _cast(tape, arguments[0], dtype)
    if dtype != "bool":
        arguments = tuple(_cast(tape, argument, dtype) for argument in arguments)
    call = _function(op)
    if isinstance(op, ps.Add):
        return sums.add(tape, arguments)
    if isinstance(op, ps.Mul):
        return sums.multiply(tape, arguments)
    if isinstance(op, ps.TrueDiv) and arguments[1].example.size == 1 < arguments[0].example.size:
        return sums.multiply(tape, [arguments[0], tape.emit(np.reciprocal, arguments[1])])
    if isinstance(op, ps.Neg) and dtype.startswith("float"):
        return sums.multiply(tape, [arguments[0], tape.constant(-1.0)])
    if isinstance(op, _VARIADIC):
        return sums.chain(tape, call, arguments)
    if isinstance(op, ps.Pow) and arguments[1].fixed and arguments[1].example.size == 1:
        power = _POWERS.get(arguments[1].example.item())
        if power is not None:
            return tape.emit(power, arguments[0])
    if tape.is_single and isinstance(op, ps.Log1p | ps.Softplus) and not arguments[0].fixed:
        return _by_log(op, tape, arguments[0])
    slow = call in _SLOW or getattr(special, getattr(call, "__name__", ""), None) is call
    passes = _SPECIAL_WORK if slow else _PASSES.get(call, 0)
    return tape.emit(call, *arguments, work=passes * arguments[0].example.size)


def _by_log(op: Any, tape: Tape, x: Value) -> Value:
    """``log1p`` often has no vector loop. A softplus takes the sigmoid that its gradient needs."""
    work = _PASSES[np.log] * x.example.size
    if isinstance(op, ps.Log1p):
        return tape.emit(np.log, tape.emit(np.add, x, tape.constant(1.0)), work=work)
    sigmoid = tape.emit(_sigmoid, x, work=_PASSES[_sigmoid] * x.example.size)
    return tape.emit(np.subtract, x, tape.emit(np.log, sigmoid, work=work))


@rule.register(ps.Second)
def _second(op: Any, tape: Tape, node: Apply, model: Value, value: Value) -> Value:
    return spread(tape, value, np.broadcast_shapes(model.shape, value.shape))


@rule.register(ps.Switch)
def _switch(op: Any, tape: Tape, node: Apply, condition: Value, *branches: Value) -> Value:
    chosen, other = (_cast(tape, branch, node.outputs[0].dtype) for branch in branches)
    shape = np.broadcast_shapes(condition.shape, chosen.shape, other.shape)
    if condition.fixed and (condition.example.all() or not condition.example.any()):
        return spread(tape, chosen if condition.example.all() else other, shape)
    if chosen.fixed and not other.fixed:
        return tape.emit(_where, tape.emit(np.logical_not, condition), other, chosen)
    return tape.emit(_where, condition, chosen, other)


@rule.register(ps.Composite)
def _composite(op: Any, tape: Tape, node: Apply, *arguments: Value) -> list[Value]:
    shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
    results = tape.trace(op.fgraph.outputs, dict(zip(op.fgraph.inputs, arguments, strict=True)))
    return [spread(tape, result, shape) for result in results]


@rule.register(ScalarLoop)
def _scalar_loop(op: Any, tape: Tape, node: Apply, *arguments: Value) -> list[Value]:
    """The series behind the gradients of incomplete gamma and beta functions."""
    inner = Tape()
    inputs = [Value(argument.example, fixed=False) for argument in arguments[1:]]
    outputs = inner.trace(op.fgraph.outputs, dict(zip(op.fgraph.inputs, inputs, strict=True)))
    step = inner.finish(inputs, outputs)
    carried = len(outputs) - op.is_while

    def loop(*arrays: np.ndarray) -> list[np.ndarray]:
        steps, *state = np.broadcast_arrays(*arrays)
        converged = np.zeros(steps.shape, dtype=bool)
        for i in range(steps.max(initial=0)):
            running = ~converged & (i < steps)
            if not running.any():
                break
            results = step(*state)
            for k in range(carried):
                state[k] = np.where(running, results[k], state[k])
                converged |= running & np.isnan(results[k])
            if op.is_while:
                converged |= running & results[-1]
        return state[:carried] + [converged] * op.is_while

    size = int(np.prod(np.broadcast_shapes(*(argument.shape for argument in arguments))))
    return tape.emit_many(loop, *arguments, work=30 * len(step.steps) * size)


@rule.register(CAReduce)
def _reduce(op: Any, tape: Tape, node: Apply, x: Value) -> Value | list[Value]:
    ufunc = _function(op.scalar_op)
    if not isinstance(ufunc, np.ufunc):
        return tape.apply_plainly(node, [x])
    axes = tuple(range(len(x.shape))) if op.axis is None else tuple(op.axis)
    x = _cast(tape, x, node.outputs[0].dtype)
    if not axes:
        return x
    if ufunc is np.add:
        return sums.total(tape, x, axes)
    if x.example.size == 0 and ufunc.identity is None:
        empty = -np.inf if ufunc is np.maximum else np.inf
        return tape.emit(lambda a: ufunc.reduce(a, axis=axes, initial=empty), x)
    return tape.emit(lambda a: ufunc.reduce(a, axis=axes), x, work=x.example.size)


@rule.register(ProdWithoutZeros)
def _product_without_zeros(op: Any, tape: Tape, node: Apply, x: Value) -> Value:
    """Part of the gradient of any product."""
    axes = tuple(range(len(x.shape))) if op.axis is None else tuple(op.axis)
    return tape.emit(lambda a: np.where(a == 0, 1, a).prod(axis=axes) * a.any(axis=axes), x)


@rule.register(CumOp)
def _accumulate(op: Any, tape: Tape, node: Apply, x: Value) -> Value:
    ufunc = np.add if op.mode == "add" else np.multiply
    x = _cast(tape, x, node.outputs[0].dtype)
    return tape.emit(lambda a: ufunc.accumulate(a, axis=op.axis), x)


@rule.register(CheckAndRaise)
def _check(op: Any, tape: Tape, node: Apply, x: Value, *conditions: Value) -> Value:
    """An invalid parameter means zero density, as in PyMC. Other assertions are the audit's."""
    for condition in conditions:
        if condition.fixed and condition.example.all():
            continue
        if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
            x = tape.emit(_where, condition, _cast(tape, x, float), tape.constant(-np.inf))
        elif condition.fixed:
            raise op.exc_type(op.msg)
        else:
            x = tape.guarded(x, np.all, condition)
    return x
