"""The options that every estimate takes, and the workers and progress bar that they set up."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

import joblib
import numpy as np
from numpy.random import Generator

from ..engine.estimate import METHODS
from ..engine.integral import Integral
from ..engine.integrate import integrate
from ..engine.leads import Leads
from ..engine.run import Run
from ..errors import unknown_name
from ..model.target import Target
from ..results.inputs import positive
from ..results.text import plain
from ..tasks import running
from .progress import reporter

DEFAULT_MAX_SECONDS = 300.0
_LEAST_EVALUATIONS = 10
_REMEMBERED_WORK = 1e8
_TRUSTED_MCSE = 0.1  # beyond this, a few draws carry an estimate and its error bar is a guess


@dataclass(frozen=True)
class Options:
    """Checked once, when made. ``evidence`` documents them."""

    method: str = "auto"
    target_mcse: float = 0.01
    cores: int | None = None
    progressbar: bool = True
    max_seconds: float | None = DEFAULT_MAX_SECONDS
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown_name("method", self.method, METHODS)
        positive(self.target_mcse, "target_mcse")
        if self.max_seconds is not None:
            positive(self.max_seconds, "max_seconds")
        for name, least in (("cores", 1), ("max_evaluations", _LEAST_EVALUATIONS)):
            value = getattr(self, name)
            if value is not None and not (positive(value, name) >= least and value == int(value)):
                raise ValueError(
                    f"{name} must be a whole number of at least {least}, not {value!r}."
                )

    @contextmanager
    def session(self, rng: Generator, label: str = "") -> Iterator["Session"]:
        """One budget and one progress bar, for all the integrals behind one answer."""
        with reporter(plain(label), self.progressbar and not running().quiet) as report:
            cores = int(self.cores or (1 if running().parallel else min(_cpu_count(), 8)))
            budget = (self.max_evaluations or math.inf, self.max_seconds or math.inf)
            yield Session(self, rng, Run(cores, *budget, report))


@dataclass(frozen=True)
class Session:
    options: Options
    rng: Generator
    run: Run

    def integrate(
        self,
        target: Target,
        *,
        share: float = 1.0,
        leads: Leads | None = None,
    ) -> Integral:
        """Integrate to ``share`` of the target error, from where a check's first fit ended."""
        memory, rng, leads = running().memory, self.rng.spawn(1)[0], leads or Leads()
        key = memory and memory.next_key((target.dim, *(len(b.index) for b in target.blocks)))
        if memory and key and memory.earlier and key in memory.earlier:
            leads = replace(leads, near=memory.earlier[key])
        integral = integrate(
            target,
            method=self.options.method,
            target_mcse=share * self.options.target_mcse,
            rng=rng,
            run=self.run,
            leads=leads,
        )
        if memory and key and memory.earlier is None and integral.has_one_mode:
            x = integral.typical(target.affordable(_REMEMBERED_WORK, 64, 512), rng)
            memory.found |= {key: x} if np.isfinite(x).all() else {}
        return integral

    def verdict(
        self, mcse: float, problems: tuple[str, ...]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The problems and notes of an answer whose checks found these ``problems``."""
        target = self.options.target_mcse
        if problems or mcse <= target:
            return problems, ()
        way_out = "Raise max_seconds or max_evaluations."
        if mcse < _TRUSTED_MCSE:
            return (), (
                f"The estimate is less precise than asked: the budget ran out at a Monte Carlo "
                f"error of {mcse:.2g}, against a target of {target:g}. {way_out}",
            )
        return (f"The budget ran out before the error was small enough to trust. {way_out}",), ()


_cpu_count = cache(joblib.cpu_count)
