"""Run many fits through joblib, each with its own random numbers and its own failure."""

import pickle
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np
from numpy.random import Generator

from .errors import UnreliableEstimateWarning
from .memory import Memory
from .results.text import plain

type Seed = int | Generator | np.random.SeedSequence | None
type Report = Callable[[str, float | None], None]

_MANY = 8  # calls, among which one that runs alone holds the others up but little


@dataclass(frozen=True)
class Running:
    """The task in progress, as the estimates made inside it see it.

    Attributes
    ----------
    rng : Generator
        Seeds any estimate that is given no seed, so that a user's function need not pass one on.
    quiet : bool
        Whether the caller shows the progress and the warnings.
    parallel : bool
        Whether other tasks have the other cores.
    memory : Memory, optional
        What the task's estimates start from, or add to.
    """

    rng: Generator | None = None
    quiet: bool = False
    parallel: bool = False
    memory: Memory | None = None


_RUNNING: ContextVar[Running | None] = ContextVar("running", default=None)


def running() -> Running:
    return _RUNNING.get() or Running()


def generator(random_seed: Seed) -> Generator:
    """The generator for ``random_seed``. Inside a task, no seed means the task's own stream."""
    inherited = running().rng
    if random_seed is None and inherited is not None:
        return inherited.spawn(1)[0]
    return np.random.default_rng(random_seed)


def warn_if_unreliable(result: Any) -> None:
    """Warn, at the user's own line, about each of a result's problems."""
    if result.problems and not running().quiet:
        package = str(Path(__file__).parent)
        message = " ".join(map(plain, result.problems))
        warnings.warn(message, UnreliableEstimateWarning, skip_file_prefixes=(package,))


@dataclass(frozen=True, eq=False)
class _Parcel:
    """A value that may cross to another process, where it opens as an error if it cannot.

    joblib's Dask backend waits for ever on anything that fails to pickle. It also moves large
    arguments that it can see to one worker, and they are lost if that worker dies.
    """

    value: Any
    is_packed: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _Parcel, (self.value if self.is_packed else cloudpickle.dumps(self.value), True)
        except Exception as error:
            return _Parcel, (self._undeliverable(error),)

    def opened(self) -> Any:
        try:
            return pickle.loads(self.value) if self.is_packed else self.value
        except Exception as error:
            return self._undeliverable(error)

    @staticmethod
    def _undeliverable(error: Exception) -> Exception:
        return RuntimeError(
            f"A fit or its outcome could not pass between processes ({describe(error)}). Workers "
            "need the same packages, and a function that can be pickled. Try it with n_jobs=1."
        )


def _perform(place: int, parcel: _Parcel, state: Running) -> tuple[int, _Parcel, Memory | None]:
    call, token = parcel.opened(), _RUNNING.set(state)
    try:
        outcome = call if isinstance(call, Exception) else call(state.rng)
        is_first = state.memory and state.memory.earlier is None
        return place, _Parcel(outcome), state.memory if is_first else None
    except Exception as error:
        return place, _Parcel(error), None
    finally:
        _RUNNING.reset(token)


def _pool(n_jobs: int | None) -> joblib.Parallel:
    """Results come as they finish, unless the backend can only give them all at the end."""
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    return joblib.Parallel(n_jobs, return_as="generator_unordered" if streams else "list")


def fan_out[T](
    calls: Sequence[Callable[[Generator], T]],
    rng: Generator,
    n_jobs: int | None = None,
    report: Report | None = None,
    are_alike: bool = False,
) -> list[T | Exception]:
    """Each call's result, or the error that it raised, in order.

    The calls run one by one unless ``n_jobs`` or ``joblib.parallel_config`` says otherwise, and
    always inside another task. Given ``report``, they show no progress or warnings of their own.
    If many ``are_alike``, the first runs alone, and the estimates of the rest start from its fits.
    """
    outer = running()
    parallel = outer.rng is None and len(calls) > 1 and joblib.effective_n_jobs(n_jobs) != 1
    quiet = outer.quiet or parallel or report is not None
    states = [
        Running(child, quiet, parallel or outer.parallel, outer.memory)
        for child in rng.spawn(len(calls))
    ]
    results: dict[int, T | Exception] = {}

    def perform(states: dict[int, Running]) -> Memory | None:
        tasks = [(place, _Parcel(calls[place]), state) for place, state in states.items()]
        finished = (
            _pool(n_jobs)(joblib.delayed(_perform)(*task) for task in tasks)
            if parallel
            else (_perform(*task) for task in tasks)
        )
        memory = None
        for place, result, memory in finished:  # noqa: B007
            results[place] = result.opened()
            if report:
                report(f"{len(results):,} of {len(calls):,}", len(results) / len(calls))
        return memory

    try:
        if are_alike and len(calls) >= _MANY:
            first = perform({0: replace(states[0], memory=Memory())}) or Memory()
            states = [replace(state, memory=Memory(first.found)) for state in states]
        perform({place: state for place, state in enumerate(states) if place not in results})
    except Exception as error:  # the pool itself broke, which must not cost the finished results
        return [results.get(place, error) for place in range(len(calls))]
    return [results[place] for place in range(len(calls))]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
