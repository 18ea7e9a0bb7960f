"""A linear inequality on coordinates that are jointly normal, whose probability algebra gives."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr, ndtri_exp

from ..arrays import FloatArray


@dataclass(frozen=True, eq=False)
class HalfSpace:
    """The points at which ``x @ slopes + offset`` is positive."""

    slopes: FloatArray
    offset: float


@dataclass(frozen=True, eq=False)
class Margin:
    """The normal distribution of that margin, for each of a batch of normals over z.

    ``slopes`` are those in z, and ``pull`` is each covariance times them. ``known`` is the part
    of each margin that does not depend on z.
    """

    slopes: FloatArray
    known: FloatArray
    mode: FloatArray
    pull: FloatArray

    @property
    def log_probability(self) -> FloatArray:
        return np.asarray(log_ndtr(self._score(self.mode) + self.known / self._spread))

    def truncated(self, z: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        """Draws from the normals, each moved along its ``pull`` to be one from the half-space, and
        what that adds to their log densities."""
        before = self._score(z - self.mode)
        after = -ndtri_exp(self.log_probability - rng.standard_exponential(len(z)))
        moved = z + self.pull * ((after - before) / self._spread)[:, None]
        return moved, (before**2 - after**2) / 2 - self.log_probability

    @property
    def _spread(self) -> FloatArray:
        return np.sqrt(self.pull @ self.slopes)

    def _score(self, z: FloatArray) -> FloatArray:
        return np.asarray(z @ self.slopes / self._spread)
