"""Importance sampling in independent, randomised Sobol replicates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray, log_sum_exp
from ...model.target import Target
from ...numerics.points import relative_variance, resample, shares, uniforms, weighted_subsample
from ..run import TASK_WORK, OutOfBudgetError, Run

REPLICATES, FEWEST_REPLICATES = 32, 8  # to start with, and for an error bar that means anything
_CHEAP_REPLICATE = 5e6  # work
_BALANCED = 32  # Sobol points, which a replicate may hold however dear: fewer are as if random
_BATCH = 512  # draws, beside which the calls in a step of their paths are free
_LONG_RUN = 5e9  # work
_MOST_WEIGHTS = 30_000_000
_TASK_ELEMENTS = 1_000_000
_KEPT_ELEMENTS = 4_000_000
_KEPT_POINTS = 16_384


class Proposal(Protocol):
    """Something to draw from, whose draws can be given unbiased weights."""

    @property
    def width(self) -> int:
        """Uniform numbers used by one draw."""

    @property
    def work(self) -> float:
        """The cost of one draw, in the units of ``Target.work``."""

    @property
    def copies(self) -> int:
        """Points that one draw gives."""

    def draw(self, uniforms: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        """Points, and the logs that the target is divided by to weigh them.

        ``uniforms`` has shape (replicate, draw, width). The points come replicate by replicate.
        """

    def log_density(self, x: FloatArray) -> FloatArray:
        """What ``draw`` would have given with these points. Annealing is run in reverse."""


@dataclass(eq=False)
class Sample:
    """Every log weight, with shape (replicate, point), and a bounded subset of the points."""

    log_weights: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    x: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    x_log_weights: FloatArray = field(default_factory=lambda: np.empty(0))
    exhausted: bool = False

    @cached_property
    def largest_weight(self) -> float:
        """As a share of the total."""
        return float(shares(self.log_weights.ravel()).max())

    @cached_property
    def pareto_k(self) -> float:
        """The shape of the weights' tail (Vehtari et al. 2024); NaN if they have none to fit."""
        from arviz_stats.base import array_stats

        weights = shares(self.log_weights.reshape(1, -1)) / self.largest_weight
        if weights.size < 100 or (weights == weights.max()).sum() >= 20:
            return np.nan
        with np.errstate(all="ignore"):
            return float(array_stats.pareto_khat(weights, r_eff=1, tail="right"))

    def points(self, size: int, rng: Generator) -> FloatArray:
        """Draws from the target, in random order."""
        return self.x[rng.permutation(resample(self.x_log_weights, size, rng))]


@dataclass(frozen=True)
class Replicates:
    """Each replicate has ``size`` draws, and ``group`` of them make one worker's task.

    The first round has ``count`` of them: twice as many if they are cheap, for a surer error bar.
    """

    size: int
    group: int
    count: int

    @classmethod
    def holding(
        cls, draws: float, target: Target, proposal: Proposal, least_size: int = 1
    ) -> "Replicates":
        """The first round's replicates hold about this many draws, if time and memory allow."""
        work, fitting = (
            draw_work(target, proposal),
            _TASK_ELEMENTS // (target.dim * proposal.copies),
        )
        longest = max(40 * TASK_WORK / work, _BALANCED * (least_size == 1))
        size = min(1.5 * draws / REPLICATES, fitting, longest, 2**14)
        size = 2 ** int(np.log2(max(size, least_size)))
        batch = max(TASK_WORK / work, min(4 * target.chunk, _BATCH))
        most = max(min(batch, fitting) / size, 1)
        return cls(
            size,
            max(group for group in (1, 2, 4, 8, 16) if group <= most),
            REPLICATES * (1 + (size * work < _CHEAP_REPLICATE)),
        )


def draw_work(target: Target, proposal: Proposal) -> float:
    return proposal.copies * target.work + proposal.work


def mean_weight(log_weights: FloatArray) -> tuple[float, float]:
    """The log of the mean weight, and its standard error from the spread of the replicates."""
    count = len(log_weights)
    log_mean = float(log_sum_exp(log_weights.ravel()) - np.log(log_weights.size))
    if count < 2 or not np.isfinite(log_mean):
        return log_mean, np.inf
    means = np.exp(log_weights - log_mean).mean(axis=1)
    return log_mean, float(means.std(ddof=1) / np.sqrt(count))


def sample_until(
    target: Target,
    proposal: Proposal,
    shape: Replicates,
    goal: float,
    rng: Generator,
    run: Run,
    estimator: Callable[[FloatArray], tuple[float, float]] = mean_weight,
    worst_variance: float = np.inf,
) -> Sample:
    """Add replicates until ``estimator`` reports a standard error of at most ``goal``.

    Stops short if the goal is far off and the weights' relative variance is over
    ``worst_variance``, because a better proposal would then be quicker.
    """
    kept = min(_KEPT_POINTS, _KEPT_ELEMENTS // target.dim)

    def task(rng: Generator) -> Sample | None:
        try:
            x, log_q = proposal.draw(uniforms(shape.group, shape.size, proposal.width, rng), rng)
            log_weights = target.log_density(x) - log_q
        except OutOfBudgetError:
            return None
        log_weights[~(log_weights < np.inf)] = -np.inf
        return Sample(
            log_weights.reshape(shape.group, -1), *weighted_subsample(x, log_weights, kept, rng)
        )

    sample, wanted = Sample(), shape.count
    while not sample.exhausted:
        tasks = -(-(wanted - len(sample.log_weights)) // shape.group)
        spent = run.evaluations
        tasks = min(tasks + tasks % 2 * (tasks > 2), REPLICATES)
        work = tasks * shape.group * shape.size * draw_work(target, proposal)
        parts = run.map(task, rng.spawn(tasks), work)
        done = [part for part in [sample, *parts] if part is not None and len(part.x)]
        if not done:
            return Sample(exhausted=True)
        x = np.concatenate([part.x for part in done])
        sample = Sample(
            np.concatenate([part.log_weights for part in done]),
            *weighted_subsample(
                x, np.concatenate([part.x_log_weights for part in done]), kept, rng
            ),
            exhausted=None in parts,
        )
        count = len(sample.log_weights)
        if count >= wanted:
            error = estimator(sample.log_weights)[1]
            needed = count * min(error / goal, 1e3) ** 2
            run.report(f"estimating, error {error:.2g}", count / max(needed, count))
            if error <= goal or (
                (needed > 5 * count or count > 8 * shape.count)
                and relative_variance(sample.log_weights.ravel()) > worst_variance
            ):
                return sample
            # The error is itself noisy, so a long run looks again sooner.
            is_long = count * shape.size * draw_work(target, proposal) > _LONG_RUN
            wanted = int(np.clip(1.1 * needed, 1.2 * count, (1.4 if is_long else 4) * count))
        # Stop before the evaluations run out, so that the result does not depend on the workers.
        each = 1.2 * max(run.evaluations - spent, 1) / len(parts) / shape.group
        room = run.evaluations_left / each - 2 * shape.group
        sample.exhausted |= room < 1 or sample.log_weights.size > _MOST_WEIGHTS
        wanted = int(min(wanted, count + room))
    return sample
