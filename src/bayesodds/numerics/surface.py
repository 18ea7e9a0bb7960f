"""A quadratic stand-in for a dear function of a few coordinates, where most of its draws fall."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from ..arrays import BoolArray, FloatArray

_LEFT_OUT = 0.02  # the share of a normal that lies beyond its reach
_POINTS_A_TERM, _FEWEST_POINTS = 3, 32


@dataclass(frozen=True, eq=False)
class Surface:
    """``table`` has shape (value, term). Points have the batch first, and values have it last."""

    centre: FloatArray
    whitener: FloatArray
    table: FloatArray

    @staticmethod
    def points(dim: int) -> int:
        """At which a fit evaluates the function."""
        return max(_POINTS_A_TERM * (dim + 1) * (dim + 2) // 2, _FEWEST_POINTS)

    @classmethod
    def fitted(
        cls, function: Callable[[FloatArray], FloatArray], x: FloatArray
    ) -> "Surface | None":
        """Where the draws ``x`` lie. None if too few are distinct, or have finite values."""
        spread, turn = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))
        blank = cls(x.mean(axis=0), turn / np.sqrt(spread.clip(1e-300)), np.empty(0))
        x = x[np.sort(np.unique(x, axis=0, return_index=True)[1])]
        x = x[blank.reaches(x)][: (count := cls.points(x.shape[1]))]
        if len(x) < count or not np.isfinite(values := function(x)).all():
            return None
        return replace(blank, table=values @ np.linalg.pinv(blank._terms(x)))

    def reaches(self, x: FloatArray) -> BoolArray:
        distances = np.square((x - self.centre) @ self.whitener).sum(axis=1)
        return np.asarray(distances < chdtri(len(self.centre), _LEFT_OUT))

    def __call__(self, x: FloatArray) -> FloatArray:
        return self.table @ self._terms(x)

    def _terms(self, x: FloatArray) -> FloatArray:
        z = np.r_[np.ones((1, len(x))), ((x - self.centre) @ self.whitener).T]
        first, second = np.triu_indices(len(z))
        return z[first] * z[second]
