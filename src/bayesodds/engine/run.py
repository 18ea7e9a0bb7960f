"""The workers, budget and progress reports of one estimate."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from ..arrays import BoolArray, FloatArray
from ..model.conjugate import Conjugate
from ..model.linear import LatentNormal
from ..model.target import Target
from ..results.steps import Step
from .forking import can_fork, in_forks

TASK_WORK = 2e7  # about 6 ms: long enough to pay for a thread, short enough for Ctrl-C
_PROCESS_WORK = 1e8  # about 30 ms, which pays for a process
_PART_WORK = 5e6  # of one call on a part of a batch, beside which the call is free
_MOST_PARTS = 8
_GRACE = 1.5  # seconds past the budget in which the last checks may finish
_ACTIVE: ContextVar["Run | None"] = ContextVar("run", default=None)


class OutOfBudgetError(Exception):
    """Raised from inside an evaluation, so that no loop has to watch the budget."""


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


class Run:
    """Work is cut into the same tasks whatever ``cores`` is, so the numbers do not depend on it."""

    def __init__(
        self,
        cores: int = 1,
        max_evaluations: float = math.inf,
        max_seconds: float = math.inf,
        report: Callable[[str, float | None], None] = lambda stage, fraction: None,
    ) -> None:
        self.cores, self.report = cores, report
        self.max_evaluations, self.max_seconds = max_evaluations, max_seconds
        self.evaluations = 0
        self.steps: list[Step] = []
        self._start = time.monotonic()
        self._share = math.inf  # outside ``active``, draws for a finished result are free
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    @contextmanager
    def active(self) -> Iterator[None]:
        """Start the threads. BLAS's own would compete with them and change the rounding."""
        with _blas().limit(limits=1), np.errstate(all="ignore"), self.limited(1.0):
            self._pool = ThreadPoolExecutor(self.cores) if self.cores > 1 else None
            token = _ACTIVE.set(self)
            try:
                yield
            finally:
                _ACTIVE.reset(token)
                if self._pool is not None:
                    with self.limited(0.0):
                        self._pool.shutdown(cancel_futures=True)
                self._pool = None

    @property
    def evaluations_left(self) -> float:
        return self._share * self.max_evaluations - self.evaluations

    def has_budget(self, share: float) -> bool:
        """Whether less than this share of the budget has been spent."""
        return (
            max(self.evaluations / self.max_evaluations, self.seconds / self.max_seconds)
            < 0.9 * share
        )

    @contextmanager
    def limited(self, share: float) -> Iterator[None]:
        """Allow only this share of the budget to be spent in all."""
        before, self._share = self._share, share
        try:
            yield
        finally:
            self._share = before

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """For a brief check, which should not cost a finished estimate because time is up."""
        before, self.max_seconds = self.max_seconds, math.inf
        try:
            yield
        finally:
            self.max_seconds = before

    def map[T, R](self, function: Callable[[T], R], tasks: Iterable[T], work: float) -> list[R]:
        """Over threads, or over processes if the tasks' ``work`` in all pays for those."""
        tasks = list(tasks)
        if self._pool is None or len(tasks) < 2 or _ACTIVE.get() is not self:
            return [function(task) for task in tasks]

        def perform(own: list[T], is_copy: bool = False) -> tuple[list[R] | None, int]:
            """The results unless the budget ended, and the evaluations that a copy made."""
            before, token = self.evaluations, _ACTIVE.set(None)
            try:
                with np.errstate(all="ignore"):
                    results = [function(task) for task in own]
            except OutOfBudgetError:
                results = None
            finally:
                _ACTIVE.reset(token)
            return results, is_copy * (self.evaluations - before)

        count = int(min(self.cores, len(tasks), work / _PROCESS_WORK))
        if count > 1 and can_fork():
            done = in_forks([partial(perform, tasks[cut]) for cut in _cuts(len(tasks), count)])
        else:
            done = list(self._pool.map(perform, ([task] for task in tasks)))
        self.evaluations += sum(spent for _, spent in done)
        if any(results is None for results, _ in done):
            raise OutOfBudgetError
        return [result for results, _ in done for result in results or ()]

    def metered(self, target: Target) -> Target:
        """``target`` with its evaluations counted, bounded and spread over the workers."""

        def counted(function: Any) -> Any:
            def call(x: FloatArray, *arguments: Any) -> Any:
                self._spend(len(x))
                return function(x, *arguments)

            return function and call

        def latent_normal(allowed: BoolArray, exact: bool) -> LatentNormal | None:
            found = target.latent_normal(allowed, exact)
            return found and replace(
                found,
                multipliers=counted(found.multipliers),
                nonlinear=counted(found.nonlinear),
            )

        def conjugate(allowed: BoolArray) -> Conjugate | None:
            found = target.as_factors.conjugate(allowed)
            return found and replace(found, posteriors=counted(found.posteriors))

        factors = target.factors
        return shared(
            replace(
                target,
                log_density=counted(target.log_density),
                logp_and_grad=counted(target.logp_and_grad),
                factors=factors
                and replace(factors, evaluate=counted(factors.evaluate), conjugate=conjugate),
                latent_normal=latent_normal,
            )
        )

    def record(self, stage: str, action: str, outcome: str) -> None:
        """Add a step, with the evaluations since the last one."""
        before = sum(step.evaluations for step in self.steps)
        self.steps.append(Step(stage, action, outcome, self.evaluations - before))

    def _spend(self, evaluations: int) -> None:
        with self._lock:
            if (
                self._share == 0
                or self.evaluations + evaluations > self._share * self.max_evaluations
                or self.seconds > self._share * self.max_seconds + _GRACE * (self._share >= 1)
            ):
                raise OutOfBudgetError
            self.evaluations += evaluations


def shared(target: Target) -> Target:
    """``target`` with large batches spread over the active run's workers."""

    def spread(function: Any, work: float) -> Any:
        rows = target.chunk * max(1, int(TASK_WORK / 4 / (work * target.chunk)))

        def call(x: FloatArray) -> Any:
            if len(x) <= rows:
                return function(x)
            count = 2 * math.ceil(len(x) / rows / 2) if rows > 1 else len(x)
            parts = _mapped(function, [x[cut] for cut in _cuts(len(x), count)], len(x) * work)
            if isinstance(parts[0], tuple):
                return tuple(np.concatenate(column) for column in zip(*parts, strict=True))
            return np.concatenate(parts)

        return function and call

    return replace(
        target,
        log_density=spread(target.log_density, target.work),
        logp_and_grad=spread(target.logp_and_grad, target.gradient_cost * target.work),
    )


def check_budget() -> None:
    """For long work that evaluates nothing, and so would not be stopped."""
    if run := _ACTIVE.get():
        run._spend(0)


def in_parts[R](
    function: Callable[[FloatArray, Generator], R],
    x: FloatArray,
    work: float,
    calls: float,
    rng: Generator,
) -> list[R]:
    """``function`` of each part of some chains, which take so many ``calls`` of this ``work`` each.

    There are as many parts as leave each call long, so that one core loses nothing by them.
    """
    count = 2 ** int(np.log2(np.clip(len(x) * work / _PART_WORK, 1, min(_MOST_PARTS, len(x) or 1))))
    tasks = zip(_cuts(len(x), count), rng.spawn(count), strict=True)
    return _mapped(lambda task: function(x[task[0]], task[1]), tasks, len(x) * work * calls)


def _mapped[T, R](function: Callable[[T], R], tasks: Iterable[T], work: float) -> list[R]:
    return (_ACTIVE.get() or Run()).map(function, tasks, work)


def _cuts(length: int, count: int) -> list[slice]:
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]
