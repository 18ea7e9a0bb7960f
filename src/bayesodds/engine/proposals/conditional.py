"""Draw many inner coordinates from a fit that is made afresh for each value of a few outer ones."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from ...arrays import BoolArray, FloatArray, IntArray, log_sum_exp
from ...model.reduction import embedded, marginal
from ...model.target import Target
from ...numerics.points import log_weight_variance
from ..run import shared

_TRIAL_COPIES = 32
_OUTER_VARIANCE = 0.05  # about what a fitted mixture leaves, on Sobol points
_MOST_COPIES = 256


@dataclass(frozen=True, eq=False)
class Given:
    """The fits at a batch of outer points. Inner values have shape (point, copy, coordinate).

    ``roughly`` gives inner values, and the log of a volume whose product with the target's density
    at those is about the inner integral.
    """

    roughly: Callable[[], tuple[FloatArray, FloatArray]]
    draw: Callable[[int, Generator], tuple[FloatArray, FloatArray]]
    log_density: Callable[[FloatArray], FloatArray]


@dataclass(frozen=True, eq=False, kw_only=True)
class Conditional(ABC):
    """A ``Layer`` whose subclasses say how the ``inner`` coordinates of ``whole`` are fitted."""

    whole: Target
    inner: IntArray
    copies: int = 1
    together: ClassVar[int] = 1  # copies that are not independent of each other

    @property
    @abstractmethod
    def action(self) -> str: ...

    @property
    @abstractmethod
    def fit_work(self) -> float: ...

    @property
    @abstractmethod
    def draw_work(self) -> float: ...

    @property
    @abstractmethod
    def chunk(self) -> int:
        """Outer points to fit together."""

    @abstractmethod
    def given(self, points: FloatArray) -> Given:
        """At whole points, whose inner coordinates are not used."""

    def started_at(self, x: FloatArray) -> Self:
        """With later fits starting from the one at this typical outer point."""
        return self

    def interpolating(self, x: FloatArray) -> Self | None:
        """With cheaper fits where these draws of the outer coordinates lie, if any are as good."""
        return None

    def refined(self, noise: float, x: FloatArray, rng: Generator) -> Self | None:
        """With draws whose log weights vary less than ``noise``, if that is worth the work."""
        return None

    @cached_property
    def outer(self) -> BoolArray:
        return ~np.isin(np.arange(self.whole.dim), self.inner)

    @property
    def work(self) -> float:
        return self.fit_work * self.outer.any() + self.copies * self.draw_work

    @property
    def target(self) -> Target:
        """The approximate marginal density of the outer coordinates."""

        def log_density(x: FloatArray) -> FloatArray:
            parts = []
            for own, given in self._fits(x):
                centre, log_volume = given.roughly()
                parts.append(
                    self.whole.log_density(self._joined(own, centre[:, None])) + log_volume
                )
            logs = np.concatenate(parts)
            return np.where(logs < np.inf, logs, -np.inf)

        return shared(marginal(self.whole, self.outer, log_density, self.fit_work, self.chunk))

    def lift(self, x: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        copies, points, logs = self.copies, [], []
        if not self.outer.any():
            x, copies = x[:1], len(x) * copies
        for own, given in self._fits(x):
            values, log_q = given.draw(copies, rng)
            failed = ~(np.isfinite(log_q) & np.isfinite(values).all(axis=2))
            points.append(self._joined(own, np.where(failed[:, :, None], 0.0, values)))
            logs.append(np.where(failed, np.inf, log_q).ravel())
        return np.concatenate(points), np.concatenate(logs)

    def lower(self, points: FloatArray) -> FloatArray:
        return points[:, self.outer]

    def log_density(self, points: FloatArray) -> FloatArray:
        values = points[:, None, self.inner]
        if not self.outer.any():
            return self._only_fit.log_density(values.swapaxes(0, 1))[0]
        cuts = range(0, len(points), self.chunk)
        fits = zip(cuts, self._fits(self.lower(points)), strict=True)
        return np.concatenate(
            [given.log_density(values[i : i + self.chunk])[:, 0] for i, (_, given) in fits]
        )

    def tuned(self, x: FloatArray, rng: Generator) -> tuple[Self, float]:
        """For these typical outer points, with the relative variance of one copy's weight."""
        trial = replace(self, copies=_TRIAL_COPIES)
        while True:
            points, log_q = trial.lift(x, rng)
            logs = (self.whole.log_density(points) - log_q).reshape(len(x), -1, self.together)
            noise = self.together * log_weight_variance(log_sum_exp(logs))
            if (further := trial.refined(noise, x, rng)) is None:
                break
            trial = further
        variance = float(np.expm1(np.nan_to_num(noise, nan=20).clip(0, 20)))
        tuned = trial.balanced(variance)
        if not self.outer.any():  # here, or each worker would fit it again
            vars(tuned)["_only_fit"] = trial._only_fit
        return tuned, variance

    def balanced(self, variance: float) -> Self:
        """With as many copies for each fit as suit this relative variance of one."""
        ratio = self.fit_work * self.outer.any() / (self.draw_work + self.whole.work)
        copies = int(np.clip(np.sqrt(variance / _OUTER_VARIANCE * ratio), 1, _MOST_COPIES))
        return replace(self, copies=self.together * math.ceil(copies / self.together))

    @cached_property
    def _only_fit(self) -> Given:
        return self.given(np.zeros((1, self.whole.dim)))

    def _fits(self, x: FloatArray) -> Iterator[tuple[FloatArray, Given]]:
        for start in range(0, len(x), self.chunk):
            points = embedded(x[start : start + self.chunk], self.outer)
            yield points, self.given(points) if self.outer.any() else self._only_fit

    def _joined(self, points: FloatArray, values: FloatArray) -> FloatArray:
        whole = np.repeat(points, values.shape[1], axis=0)
        whole[:, self.inner] = values.reshape(len(whole), -1)
        return whole
