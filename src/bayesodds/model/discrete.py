"""Sum out discrete coordinates by variable elimination."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray, IntArray, log_normalise, log_sum_exp
from ..numerics.sparsity import adder, colouring, components
from ..words import counted
from .reduction import Reduction, embedded, exact_marginal
from .target import STEPPED, Factors, Target

_MOST_WORK = (
    1.6e7  # for one gradient; an eighth of that if other discrete coordinates need tempering
)
_MOST_WORK_ONCE = 2e10  # if nothing is left to integrate
_MOST_TABLE_LEVELS = 2000
_MOST_BESIDE, _PROBES = 6, 16  # coordinates, and draws at which a count's peaks are counted
_LARGEST_TABLE = 2**22
_BATCH_ELEMENTS = 400_000

type _Table = tuple[tuple[int, ...], FloatArray]  # coordinates, and logs with the batch first


def sum_discrete(whole: Target) -> Reduction | None:
    """Sum over all the discrete coordinates, or else over as many variables as is cheap."""
    if whole.factors is None or not (discrete := whole.levels > 0).any():
        return None
    best = _Sum.affordable(whole, discrete)
    for block in sorted(whole.blocks, key=lambda b: -len(b.index)) if best is None else ():
        if discrete[block.index].all():
            chosen = np.isin(np.arange(whole.dim), block.index) | (~best.kept if best else False)
            best = _Sum.affordable(whole, chosen) or best
    if best is None or _is_like_a_real(whole, ~best.kept):
        return None
    scopes = (best.by_group @ whole.factors.scopes)[:, best.kept] > 0
    factors = Factors(best.evaluate, scopes, best.work)
    target = exact_marginal(whole, best.kept, factors, best.chunk)
    action = f"Summed over {counted(int((~best.kept).sum()), 'discrete coordinate')} by elimination"
    return Reduction(action, whole, target, lambda x: x[..., best.kept], best.restore)


def _is_like_a_real(whole: Target, summed: BoolArray) -> bool:
    """Whether they are one long count with a single peak, given a few other coordinates.

    Summing it would cost thousands of evaluations a point, to save one easy dimension. Both ways
    are exact, so a few draws may choose between them.
    """
    levels = whole.levels[summed]
    if len(levels) > 1 or levels[0] <= _MOST_TABLE_LEVELS or not 1 < whole.dim <= _MOST_BESIDE:
        return False
    x = np.repeat(whole.draw_starts(_PROBES, np.random.default_rng(0)), levels[0], axis=0)
    x[:, summed] = np.tile(np.arange(levels[0]), _PROBES)[:, None]
    steps = np.diff(np.fmax(whole.log_density(x), -1e300).reshape(_PROBES, -1))
    return not (np.logical_or.accumulate(steps < -1e-6, axis=1) & (steps > 1e-6)).any()


def dequantise(whole: Target) -> Reduction | None:
    """Hold each coordinate with very many levels as a real u that stands for floor(sinh u).

    No table of probabilities can be learnt for it, but neighbouring levels are usually alike.
    """
    if not (long := whole.levels > _MOST_TABLE_LEVELS).any():
        return None

    def rounded(u: FloatArray) -> tuple[FloatArray, FloatArray]:
        x, values = u.copy(), np.floor(np.sinh(u[:, long]))
        x[:, long] = values.clip(0, whole.levels[long] - 1)
        return x, np.where(x[:, long] == values, np.log(np.cosh(u[:, long])), -np.inf).sum(axis=1)

    def spread(x: FloatArray, offsets: FloatArray | float = 0.5) -> FloatArray:
        return np.where(long, np.arcsinh(x + offsets), x)

    def log_density(u: FloatArray) -> FloatArray:
        x, log_jacobian = rounded(u)
        return whole.log_density(x) + log_jacobian

    def logp_and_grad(u: FloatArray) -> tuple[FloatArray, FloatArray]:
        x, log_jacobian = rounded(u)
        log, gradient = whole.gradient(x)
        return log + log_jacobian, gradient

    def weighted(size: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
        assert whole.prior is not None
        x, log_weights = whole.prior.weighted(size, rng)
        return spread(x), log_weights

    target = Target(
        log_density,
        logp_and_grad,
        lambda size, rng: spread(whole.draw_starts(size, rng), rng.random((size, whole.dim))),
        np.where(long, STEPPED, whole.levels),
        whole.work,
        whole.gradient_cost,
        whole.chunk,
        whole.blocks,
        prior=whole.prior
        and replace(whole.prior, weighted=weighted, marginal=lambda kept: None, redraws=()),
    )
    action = f"Held {counted(int(long.sum()), 'long count')} in real coordinates"
    return Reduction(action, whole, target, spread, lambda u, rng: (rounded(u)[0], log_density(u)))


@dataclass(frozen=True, eq=False)
class _Chain:
    """A group that repeats a colour: its factors' scopes, and the order of elimination."""

    group: int
    scopes: dict[int, tuple[int, ...]]
    order: list[int]
    work: float


class _Sum:
    """One evaluation for each combination of the colours' levels fills every factor's table.

    A group of connected factors in which no colour repeats is summed over that table directly,
    together with all others like it.
    """

    def __init__(
        self, whole: Target, summed: BoolArray, colours: IntArray, shape: IntArray
    ) -> None:
        assert whole.factors is not None
        self.whole, self.factors, self.kept = whole, whole.factors, ~summed
        self.colours, self.levels, self.shape = colours, whole.levels[summed], tuple(shape)
        scopes = whole.factors.scopes[:, summed]
        count, groups, self.groups = components(scopes)
        self.by_group = adder(groups, count)
        self.combinations = np.indices(self.shape).reshape(len(shape), -1).T
        # A group takes each combination once: within its own levels, and at 0 in other colours.
        lengths, uses = np.ones((count, len(shape)), dtype=int), np.zeros((count, len(shape)))
        lengths[self.groups, colours] = self.levels
        np.add.at(uses, (self.groups, colours), 1)
        self.lengths = lengths
        self.chains = []
        for group in np.flatnonzero((uses > 1).any(axis=1)):
            own = {
                int(f): tuple(
                    sorted(scopes.indices[scopes.indptr[f] : scopes.indptr[f + 1]].tolist())
                )
                for f in np.flatnonzero(groups == group)
            }
            self.chains.append(_Chain(int(group), own, *_elimination_order(own, self.levels)))
        each = whole.factors.work + 10 * len(groups) + 20 * count + 3 * whole.dim
        self.work = len(self.combinations) * each + sum(chain.work for chain in self.chains)
        widest = len(self.combinations) * (len(groups) + whole.dim)
        self.chunk = int(np.clip(_BATCH_ELEMENTS / widest, 1, 4096))

    @classmethod
    def affordable(cls, whole: Target, summed: BoolArray) -> "_Sum | None":
        assert whole.factors is not None
        left = whole.levels[~summed]
        limit = (
            _MOST_WORK / (1 + len(left)) / (1 + 7 * (left > 0).any())
            if len(left)
            else _MOST_WORK_ONCE
        )
        limit = max(limit, 16 * whole.factors.work)
        colours = colouring(whole.factors.scopes[:, summed])
        shape = np.zeros(colours.max() + 1, dtype=int)
        np.maximum.at(shape, colours, whole.levels[summed])
        combinations = np.prod(shape.astype(float))
        if combinations * whole.factors.work > limit or combinations > _LARGEST_TABLE:
            return None
        found = cls(whole, summed, colours, shape)
        return found if found.work <= 2 * limit else None

    def evaluate(self, x: FloatArray, smoothed: bool) -> FloatArray:
        tables = self._tables(x, smoothed)
        logs = log_sum_exp(self._grouped(tables), axis=1)
        for chain in self.chains:
            logs[:, chain.group] = self._eliminate(chain, tables)[0]
        return logs

    def restore(self, x: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        step = self.chunk if self.kept.any() else len(x)
        parts = [self._draw(x[i : i + step], rng) for i in range(0, len(x), step)]
        points = embedded(x, self.kept)
        points[:, ~self.kept] = np.concatenate([values for values, _ in parts])
        return points, self.whole.log_density(points) - np.concatenate([log for _, log in parts])

    def _draw(self, x: FloatArray, rng: Generator) -> tuple[IntArray, FloatArray]:
        tables, rows = self._tables(x if self.kept.any() else x[:1], False), np.arange(len(x))
        own = rows % len(tables)
        logs = log_normalise(self._grouped(tables), axis=1)
        choices = _categorical(logs.swapaxes(1, 2), len(x), rng)
        log_q = logs[own[:, None], choices, np.arange(logs.shape[2])]
        values = self.combinations[choices[:, self.groups], self.colours]
        for chain in self.chains:
            log_q[:, chain.group] = 0
            for j, (scope, table) in reversed(self._eliminate(chain, tables)[1].items()):
                given = tuple(values[:, k] for k in scope if k != j)
                conditional = log_normalise(np.moveaxis(table, 1 + scope.index(j), -1)[own, *given])
                values[:, j] = _categorical(conditional[:, None], len(x), rng)[:, 0]
                log_q[:, chain.group] += conditional[rows, values[:, j]]
        return values, log_q.sum(axis=1)

    def _tables(self, x: FloatArray, smoothed: bool) -> FloatArray:
        """Each factor, with shape (point, combination, factor)."""
        step, parts = max(_BATCH_ELEMENTS // (len(x) * self.whole.dim), 1), []
        for start in range(0, len(self.combinations), step):
            values = np.minimum(
                self.combinations[start : start + step, self.colours], self.levels - 1
            )
            points = np.repeat(embedded(x, self.kept)[:, None], len(values), axis=1)
            points[:, :, ~self.kept] = values
            logs = self.factors.evaluate(points.reshape(-1, self.whole.dim), smoothed)
            parts.append(logs.reshape(len(x), len(values), -1))
        return np.concatenate(parts, axis=1)

    def _grouped(self, tables: FloatArray) -> FloatArray:
        """With shape (point, combination, group)."""
        sums = (tables.reshape(-1, tables.shape[2]) @ self.by_group.T).reshape(
            *tables.shape[:2], -1
        )
        counted = np.ones(sums.shape[1:], dtype=bool)
        for level, length in zip(self.combinations.T, self.lengths.T, strict=True):
            counted &= level[:, None] < length
        return np.where(counted, sums, -np.inf)

    def _eliminate(self, chain: _Chain, tables: FloatArray) -> tuple[FloatArray, dict[int, _Table]]:
        """The log sum, and the table from which each coordinate was summed out."""
        place = {j: i for i, j in enumerate(chain.order)}
        buckets: dict[int, list[_Table]] = defaultdict(list)
        tables = tables.reshape(len(tables), *self.shape, -1)
        for factor, scope in chain.scopes.items():
            index: list[int | slice] = [0] * len(self.shape)
            for j in scope:
                index[self.colours[j]] = slice(self.levels[j])
            axes = 1 + np.argsort(np.argsort(self.colours[list(scope)]))
            table = tables[:, *index, factor].transpose(0, *axes)
            buckets[min(scope, key=place.__getitem__)].append((scope, table))
        joints = {}
        for j in chain.order:
            scope, table = joints[j] = reduce(_added, buckets[j])
            rest, table = tuple(k for k in scope if k != j), log_sum_exp(table, 1 + scope.index(j))
            if rest:
                buckets[min(rest, key=place.__getitem__)].append((rest, table))
        return table, joints


def _added(a: _Table, b: _Table) -> _Table:
    scope = tuple(sorted({*a[0], *b[0]}))
    first, second = (
        np.expand_dims(table, tuple(1 + i for i, j in enumerate(scope) if j not in own))
        for own, table in (a, b)
    )
    return scope, first + second


def _elimination_order(
    scopes: dict[int, tuple[int, ...]], levels: IntArray
) -> tuple[list[int], float]:
    """Fewest neighbours first, and the work that this takes."""
    neighbours: dict[int, set[int]] = defaultdict(set)
    for scope in scopes.values():
        for j in scope:
            neighbours[j].update(scope)
    order, work = [], 0.0
    while neighbours:
        order.append(j := min(neighbours, key=lambda k: len(neighbours[k])))
        clique = neighbours.pop(j)
        work += 300 + 30 * np.prod(levels[list(clique)].astype(float))
        for k in clique - {j}:
            neighbours[k] = (neighbours[k] | clique) - {j}
    return order, work


def _categorical(logs: FloatArray, size: int, rng: Generator) -> IntArray:
    """Draws with shape (size, column), from normalised logs of shape (size or 1, column, level)."""
    edges = np.nan_to_num(np.exp(logs)).cumsum(axis=2)
    uniforms = rng.random((size, logs.shape[1])) * edges[:, :, -1]
    if len(logs) < size:
        return np.transpose(list(map(np.searchsorted, edges[0], uniforms.T)))
    return (edges[:, :, :-1] < uniforms[:, :, None]).sum(axis=2)
