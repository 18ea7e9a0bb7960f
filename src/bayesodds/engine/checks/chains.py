"""Look for mass that a proposal misses, by running the estimate in reverse.

An estimate that misses mass is low on every seed, with a small error bar. Gibbs moves, which know
nothing of the fit, carry its draws to wherever a coordinate's conditional density has mass. States
at which the proposal would have given an enormous weight then show what it does not reach.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray, IntArray
from ...model.target import Target
from ...numerics.quadrature import NODE_WORK, TYPICAL_NODES, refined, spanning
from ..estimate import Estimate
from ..estimators.annealed import Annealed
from ..estimators.importance import draw_work
from ..estimators.moves import accepts
from ..estimators.smc import Tempered
from ..plan import Plan
from ..run import in_parts

_SWEEPS, _REDRAWS = 3, 12
_CHAINS = (2, 96)
_STATES = (32, 768)
_CALLS = 20  # to which a move's overhead comes, in batched evaluations
_PRIOR_NODES = 10
_NEARBY = np.array(
    [-8.0, -3.0, -1.0, 0.0, 1.0, 3.0, 8.0]
)  # nodes, in the draws' standard deviations
_TOLERANCE, _MOST_ROUNDS = 0.01, 5
_LARGE_SHARE = 0.02  # of the whole sample's weight
_LARGE_WEIGHT = 20.0  # times the mean
_NEGLIGIBLE = 0.004  # share of the states


@dataclass(frozen=True, eq=False)
class Coverage:
    """Of so many ``states``, the points ``x`` that could have large weights under ``found``."""

    found: Estimate
    states: int
    x: FloatArray
    log_weights: FloatArray

    def judged(self, size: float) -> tuple[FloatArray, bool]:
        """Those that a sample of this size does not cover, and whether chance explains them."""
        found, sample = self.found, self.found.sample
        large = found.log + np.log(max(_LARGE_SHARE * size, _LARGE_WEIGHT))
        uncovered = self.x[self.log_weights > max(large, sample.log_weights.max())]
        # Resampling lets particles reach much of what lone annealed paths would not.
        negligible = _NEGLIGIBLE * (3 if isinstance(found.plan.tempered, Tempered) else 1)
        # A sound sample leaves about its largest weight's share of the mass beyond that weight.
        expected = self.states * sample.largest_weight * sample.log_weights.size / size
        allowed = max(negligible * self.states, expected + 2 * np.sqrt(expected))
        return uncovered, len(uncovered) <= max(min(allowed, len(self.x) / 2), 1)


def coverage(found: Estimate, witnesses: FloatArray, work: float, rng: Generator) -> Coverage:
    """Chains start from the sample's draws and the first ``witnesses``."""
    target, sample = found.plan.whole, found.sample
    gibbs = _Gibbs(target, sample.points(256, rng))
    wanted = _affordable(_screen(found.plan) or found.plan, work / 2)
    chains = int(np.clip(min(work / 2 / gibbs.work, wanted) / _SWEEPS, *_CHAINS))
    copies = -(-wanted // (_SWEEPS * chains))
    others = witnesses[: chains // 2]

    def run(x: FloatArray, rng: Generator) -> FloatArray:
        states = [x[None]]
        for _ in range(_SWEEPS):
            states.append(gibbs.move(states[-1][0], copies, rng))
        return np.concatenate(states[1:]).reshape(-1, target.dim)

    x = np.r_[sample.points(chains, rng), others]
    x = np.concatenate(in_parts(run, x, gibbs.work / _CALLS, _CALLS * _SWEEPS, rng))
    return _weighed(found, x, len(x), work)


def coverage_by_redraws(found: Estimate, work: float, rng: Generator) -> Coverage:
    """The same for the prior's own moves, which are cheap and seldom accepted. Only the chains that
    have moved are weighed, since the others are where the proposal put them."""
    target = found.plan.whole
    assert target.prior is not None
    moves = target.prior.redraws * -(-_REDRAWS // len(target.prior.redraws))
    x = found.sample.points(target.affordable(work / 4 / len(moves), 128, 2048), rng)
    has_moved = np.zeros(len(x), dtype=bool)
    for move in moves:
        new, log_ratio = move(x, rng)
        taken = accepts(log_ratio, rng)
        x[taken], has_moved = new[taken], has_moved | taken
    moved = x[has_moved][: _affordable(_screen(found.plan) or found.plan, work / 2)]
    states = round(len(x) * (len(moved) + 1) / (has_moved.sum() + 1))
    return _weighed(found, moved, states, work)


def _screen(plan: Plan) -> Plan | None:
    """For a tempered plan, the cheap one that its paths start from."""
    if isinstance(path := plan.tempered, Annealed):
        return replace(plan, tempered=replace(path, betas=path.betas[[0, -1]]))
    return replace(plan, tempered=None) if path else None


def _affordable(plan: Plan, work: float) -> int:
    """How many states this work can weigh."""
    proposal = plan.proposal
    each = draw_work(plan.whole, proposal) / proposal.copies + proposal.work * (proposal.copies > 1)
    return int(np.clip(work / each, *_STATES))


def _weighed(found: Estimate, x: FloatArray, states: int, work: float) -> Coverage:
    """``x`` are some of so many ``states``. Paths are run back only from those that have the
    largest weights without them."""
    plan = found.plan
    x = x[plan.whole.log_density(x) > -np.inf] if len(x) else x
    if screen := _screen(plan):
        x = x[np.argsort(-_log_weights(screen, x))[: _affordable(plan, work / 2)]]
    return Coverage(found, states, x, _log_weights(plan, x))


def _log_weights(plan: Plan, x: FloatArray) -> FloatArray:
    def weigh(x: FloatArray, rng: Generator) -> FloatArray:
        return plan.whole.log_density(x) - plan.proposal.log_density(x) if len(x) else np.empty(0)

    calls = plan.tempered.temperatures if plan.tempered else _CALLS
    work = (plan.whole.work + plan.proposal.work) / calls
    logs = np.concatenate(in_parts(weigh, x, work, calls, np.random.default_rng(0)))
    return np.nan_to_num(logs, nan=np.inf, posinf=np.inf)


class _Gibbs:
    """Each chain redraws the coordinates of one colour, from quadratures of their conditionals.

    A discrete coordinate is held as a real one that is rounded down.
    """

    def __init__(self, target: Target, typical: FloatArray) -> None:
        self.target, self.spread = target, np.maximum(typical.std(axis=0), target.levels > 0)
        self.factors = target.as_factors
        colours = self.factors.colours
        self.sizes = np.bincount(colours)
        self.order, self.starts = (
            np.argsort(colours, kind="stable"),
            np.cumsum(self.sizes) - self.sizes,
        )
        self.chances = np.sqrt(self.sizes) / np.sqrt(self.sizes).sum()
        self.work = TYPICAL_NODES * (self.factors.work + NODE_WORK * self.sizes @ self.chances)

    def move(self, x: FloatArray, copies: int, rng: Generator) -> FloatArray:
        """Several next states for each chain, with shape (copy, chain, coordinate)."""
        colours = rng.choice(len(self.sizes), len(x), p=self.chances)
        states = np.empty((copies, *x.shape))
        for size in np.unique(self.sizes[colours]):
            rows = self.sizes[colours] == size
            own = self.order[self.starts[colours[rows], None] + np.arange(size)]
            states[:, rows] = self._redrawn(x[rows], own, copies, rng)
        return states

    def _redrawn(self, x: FloatArray, own: IntArray, copies: int, rng: Generator) -> FloatArray:
        """``own`` has each chain's coordinates. A Metropolis step corrects the interpolation."""
        target, chains = self.target, np.arange(len(x))
        levels, scopes = target.levels[own][:, :, None], self.factors.scopes.astype(float)

        def placed(nodes: FloatArray, rows: IntArray) -> FloatArray:
            values = np.where(levels[rows] > 0, np.floor(nodes).clip(0, levels[rows] - 1), nodes)
            points = np.repeat(x[rows, :, None], nodes.shape[2], axis=2)
            points[np.arange(len(rows))[:, None], own[rows]] = values
            return points.swapaxes(1, 2)

        def log_densities(nodes: FloatArray, rows: IntArray) -> FloatArray:
            points = placed(nodes, rows)
            logs = (self.factors.evaluate(points.reshape(-1, target.dim), False) @ scopes).reshape(
                points.shape
            )
            logs = np.take_along_axis(logs.swapaxes(1, 2), own[rows, :, None], axis=1)
            return np.where(
                (levels[rows] > 0) & ~((nodes >= 0) & (nodes < levels[rows])), -np.inf, logs
            )

        def jittered(values: FloatArray) -> FloatArray:
            return values + (levels > 0) * rng.random(values.shape)

        here = jittered(np.take_along_axis(x, own, axis=1)[:, :, None])
        prior = target.draw_starts(_PRIOR_NODES * len(x), rng).reshape(len(x), -1, target.dim)
        prior = jittered(np.take_along_axis(prior.swapaxes(1, 2), own[:, :, None], axis=1))
        nodes = np.concatenate([here + self.spread[own, None] * _NEARBY, prior], axis=2)
        grid = refined(log_densities, spanning(nodes), _TOLERANCE, _MOST_ROUNDS)
        values = np.concatenate([here, np.moveaxis(grid.draw(copies, rng), 0, 2)], axis=2)
        log_ratios = log_densities(values, chains) - np.moveaxis(
            grid.log_density(np.moveaxis(values, 2, 0)), 0, 2
        )
        taken = rng.standard_exponential(values.shape) > log_ratios[:, :, :1] - log_ratios
        return placed(np.where(taken, values, here)[:, :, 1:], chains).swapaxes(0, 1)
