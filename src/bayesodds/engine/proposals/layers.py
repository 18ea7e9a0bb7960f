"""A proposal for some coordinates, or in other coordinates, carried over to the target's own."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray
from ...numerics.points import relative_variance
from ..estimators.importance import Proposal, Sample
from .conditional import Conditional


class Layer(Protocol):
    """Stands between a target and the simpler one that a mixture is fitted to."""

    @property
    def action(self) -> str:
        """Completes "A mixture ..."."""

    @property
    def copies(self) -> int:
        """Points that ``lift`` makes from each."""

    @property
    def work(self) -> float:
        """Of lifting one point."""

    def lift(self, x: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        """The target's points, and what that adds to their log density."""

    def lower(self, points: FloatArray) -> FloatArray:
        """What each point was lifted from."""

    def log_density(self, points: FloatArray) -> FloatArray:
        """What ``lift`` would have added."""


@dataclass(frozen=True, eq=False)
class Stacked:
    """A ``Layer`` that lifts through ``first``, which makes no copies, and then ``second``."""

    first: Layer
    second: Layer

    @property
    def action(self) -> str:
        return f"{self.first.action}, {self.second.action}"

    @property
    def copies(self) -> int:
        return self.second.copies

    @property
    def work(self) -> float:
        return self.first.work + self.second.work

    def lift(self, x: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        x, before = self.first.lift(x, rng)
        points, added = self.second.lift(x, rng)
        return points, np.repeat(before, self.copies) + added

    def lower(self, points: FloatArray) -> FloatArray:
        return self.first.lower(self.second.lower(points))

    def log_density(self, points: FloatArray) -> FloatArray:
        return self.first.log_density(self.second.lower(points)) + self.second.log_density(points)


def smoother(layer: Layer, sample: Sample, rng: Generator) -> Layer:
    """With a closer conditional fit, if the copies of one draw differ more than its trial showed.

    A short trial misses rare large weights, as where a likelihood's tails are only exponential.
    """
    if isinstance(layer, Stacked):
        return Stacked(layer.first, smoother(layer.second, sample, rng))
    if not isinstance(layer, Conditional):
        return layer
    logs = sample.log_weights.reshape(-1, layer.copies)
    logs = logs[np.isfinite(logs).all(axis=1)]
    if not len(logs):
        return layer
    variance = relative_variance((logs - np.median(logs, axis=1, keepdims=True)).ravel())
    closer = layer.refined(float(np.log1p(variance)), layer.lower(sample.points(2, rng)), rng)
    return closer or layer


@dataclass(frozen=True, eq=False)
class Lifted:
    inner: Proposal
    layer: Layer

    @property
    def width(self) -> int:
        return self.inner.width

    @property
    def copies(self) -> int:
        return self.layer.copies

    @property
    def work(self) -> float:
        return self.inner.work + self.layer.work

    def draw(self, uniforms: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        x, log_q = self.inner.draw(uniforms, rng)
        points, added = self.layer.lift(x, rng)
        return points, np.repeat(log_q, self.copies) + added

    def log_density(self, x: FloatArray) -> FloatArray:
        return self.inner.log_density(self.layer.lower(x)) + self.layer.log_density(x)
