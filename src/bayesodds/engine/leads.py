"""Points that were found before a run, and tell it where to look."""

from collections.abc import Callable
from dataclasses import dataclass

from ..arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Leads:
    """Neither kind replaces a check, or enters an estimate unless a bridge is asked for.

    Attributes
    ----------
    draws : array of shape (chain, draw, coordinate), optional
        Thought to follow the target. They add to the search and to the checks.
    near : array of shape (point, coordinate), optional
        From a like target, in which a whole search found one mode. The search starts from them,
        and goes on from the prior only where gradients there suggest another.
    """

    draws: FloatArray | None = None
    near: FloatArray | None = None

    def projected(self, project: Callable[[FloatArray], FloatArray]) -> "Leads":
        return Leads(*(None if x is None else project(x) for x in (self.draws, self.near)))

    @property
    def points(self) -> FloatArray | None:
        """Those from which a fit should start."""
        return self.near if self.draws is None else self.draws.reshape(-1, self.draws.shape[2])
