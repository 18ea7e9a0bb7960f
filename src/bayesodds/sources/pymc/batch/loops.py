"""Rules for ``scan``, whose steps each take the whole batch, and for ``ifelse``."""

from itertools import islice
from typing import Any

import numpy as np
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply
from pytensor.scan.op import Scan

from .compiled import CompiledLoop
from .tape import (
    Ragged,
    Routine,
    Stream,
    Tape,
    Value,
    VaryingShapeError,
    batch_size,
    is_watching,
    rule,
)
from .unrolling import work_of

_CALL_WORK = 50  # of calling NumPy, for each point of a usual batch
_LONG = 300  # NumPy calls in one loop, from which a run's time repays loading the compiled kernel


def _one_step(series: Value) -> Value:
    return Value(np.ones(series.example.shape[1:], series.example.dtype), fixed=False)


@rule.register(IfElse)
def _ifelse(op: Any, tape: Tape, node: Apply, condition: Value, *branches: Value) -> list[Value]:
    chosen, other = branches[: op.n_outs], branches[op.n_outs :]
    if condition.fixed:
        return list(chosen if condition.data else other)
    pairs = list(zip(chosen, other, strict=True))
    if any(not isinstance(a.example, np.ndarray) or a.shape != b.shape for a, b in pairs):
        raise VaryingShapeError
    return [tape.emit(np.where, condition, a, b) for a, b in pairs]


@rule.register(Scan)
def _scan(op: Any, tape: Tape, node: Apply, n_steps: Value, *arguments: Value) -> list[Value]:
    """Arguments come as sequences, recurrent buffers, carried states, lengths and constants."""
    info, steps = op.info, int(n_steps.data)
    reads = [[tap - min(taps) for tap in taps] for taps in info.tap_array]
    out_taps = [*info.mit_mot_out_slices, *[(0,)] * (info.n_mit_sot + info.n_sit_sot)]
    writes = [
        [tap - min(taps) for tap in out] for taps, out in zip(info.tap_array, out_taps, strict=True)
    ]

    def grouped(items: Any) -> list[list[Any]]:
        remaining = iter(items)
        counts = (info.n_seqs, len(reads), info.n_untraced_sit_sot, info.n_nit_sot, None)
        return [list(islice(remaining, count)) for count in counts]

    sequences, buffers, carried, _, constants = grouped(arguments)
    written = sum(map(len, writes))
    if not steps and not info.n_nit_sot:  # as in drawing from LKJ with n=2
        return [*buffers, *carried]

    def record(t: int | None) -> tuple[Routine, list[Value]]:
        """Any step, or step ``t`` with its elements of the fixed sequences known."""
        inputs = [
            Value(v.example[t], fixed=True) if v.fixed and t is not None else _one_step(v)
            for v in sequences
        ]
        for buffer, taps in zip(buffers, reads, strict=True):
            inputs += [_one_step(buffer) for _ in taps]
        inputs += [Value(value.example, fixed=False) for value in carried]
        inputs += [Value(value.example, value.fixed) for value in constants]
        inner = Tape(tape.real)
        outputs = inner.trace(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        return inner.finish(inputs, outputs), outputs[written : written + info.n_nit_sot]

    try:
        step, collected = record(None)
        routines = [step] * steps
    except VaryingShapeError:  # shapes that change from step to step, as in drawing from LKJ
        step, collected = record(0)
        routines = [record(t)[0] for t in range(steps)]

    def loop(*arrays: Any) -> list[Any]:
        size = batch_size(*(a for a in arrays if isinstance(a, np.ndarray | Stream)))

        def full(a: Any) -> Any:
            return np.broadcast_to(a, (*a.shape[:-1], size)) if isinstance(a, np.ndarray) else a

        sequences, buffers, state, _, constants = grouped(arrays)
        sequences, buffers = [full(a) for a in sequences], [full(a).copy() for a in buffers]
        traces = [np.zeros((steps, *v.shape, size), v.example.dtype) for v in collected]
        running, taken = np.ones(size, dtype=bool), np.zeros(size, dtype=int)
        for t, routine in enumerate(routines):
            taps = [b[t + k].copy() for b, ks in zip(buffers, reads, strict=True) for k in ks]
            results = iter(
                routine(*(a[t] for a in sequences), *taps, *map(full, state), *constants)
            )
            places = [(b, t + k) for b, ks in zip(buffers, writes, strict=True) for k in ks]
            for array, at in places + [(trace, t) for trace in traces]:
                array[at] = next(results)
            state = [
                np.where(running, new, old)
                if info.as_while and isinstance(new, np.ndarray)
                else new
                for old, new in zip(state, results, strict=False)
            ]
            if info.as_while:
                taken += running
                running &= next(results) == 0
                if not running.any():
                    break
        return [*buffers, *traces, *state, taken]

    each = step.work + _CALL_WORK * len(step.steps)
    if steps * len(step.steps) >= _LONG and not (info.as_while or is_watching()):
        compiled = CompiledLoop.of(op, steps, grouped(arguments), reads, writes, collected)
        if compiled and (work := work_of(compiled.program)) < each:
            return tape.emit_many(compiled, *arguments, work=steps * work + compiled.rows)
    work = min(steps, 10 if info.as_while else steps) * each
    *outputs, taken = tape.emit_many(loop, *arguments, work=work)
    if info.as_while:
        for i, initial in enumerate([ks[0] for ks in writes] + [0] * info.n_nit_sot):
            outputs[i] = Ragged(outputs[i], tape.emit(np.add, taken, tape.constant(initial)))
    return outputs
