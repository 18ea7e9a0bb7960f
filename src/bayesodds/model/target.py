"""What a source says about an integrand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from ..arrays import BoolArray, FloatArray, Gradient, IntArray
from ..numerics.sparsity import colouring
from .undefined import Undefined

if TYPE_CHECKING:
    from .conjugate import Conjugate
    from .linear import LatentNormal

SMOOTH, STEPPED = 0, -1
FEW = 4  # coordinates that any proposal covers with ease
_MOST_HUBS, _BUSIER = 24, 3

type Redraw = Callable[[FloatArray, Generator], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True, eq=False)
class Block:
    """The coordinates of one model variable.

    ``shape`` is empty unless ``index`` is the whole variable. A ``constrained`` one is held on a
    log scale or the like, and a ``simplex`` as centred logs, without the last along its last axis.
    """

    index: IntArray
    constrained: bool = False
    shape: tuple[int, ...] = ()
    simplex: bool = False


@dataclass(frozen=True, eq=False)
class Factors:
    """A log density as a sum of factors, each of which depends only on its scope.

    ``evaluate(x, smoothed)`` has shape (point, factor), and ``scopes`` (factor, coordinate).
    ``smoothed`` asks for the stand-in behind ``Target.logp_and_grad``. Given the coordinates that
    may be used, ``conjugate`` finds the gamma, beta and Dirichlet variables with known integrals.
    """

    evaluate: Callable[[FloatArray, bool], FloatArray]
    scopes: csr_array
    work: float
    conjugate: "Callable[[BoolArray], Conjugate | None]" = lambda allowed: None

    @cached_property
    def colours(self) -> IntArray:
        """Coordinates of one colour are independent given the rest. Colour 0 has the least busy."""
        neighbours = self.scopes.T @ np.diff(self.scopes.indptr)
        return colouring(self.scopes, np.argsort(neighbours, kind="stable"))

    @cached_property
    def hubs(self) -> IntArray:
        """A few coordinates that are in many times more factors than the rest, if there are any."""
        busyness = self.scopes.sum(axis=0).clip(1)
        order = np.argsort(-busyness, kind="stable")[: _MOST_HUBS + 1]
        drops = np.flatnonzero(busyness[order[:-1]] >= _BUSIER * busyness[order[1:]])
        return order[: drops.max(initial=-1) + 1]


@dataclass(frozen=True, eq=False)
class Prior:
    """Forward simulation, which needs no fit.

    Attributes
    ----------
    draw
        Points, which are not finite where a draw overflows.
    weighted
        Points with log weights whose mean is an unbiased estimate of the integral.
    marginal
        The normalised log density of the draws in some coordinates, if the graph gives it.
    is_target
        Whether every weight is 1.
    redraws
        Markov moves that redraw part of each point from the prior. They give proposals and their
        log acceptance ratios.
    """

    draw: Callable[[int, Generator], FloatArray]
    weighted: Callable[[int, Generator], tuple[FloatArray, FloatArray]]
    marginal: Callable[[BoolArray], Callable[[FloatArray], FloatArray] | None]
    work: float
    is_target: bool = False
    redraws: tuple[Redraw, ...] = ()


@dataclass(frozen=True, eq=False)
class Target:
    """An unnormalised density on real vectors, evaluated at points of shape (point, coordinate).

    Attributes
    ----------
    log_density
        The integrand. Minus infinity where it is zero; never NaN. Given points in single precision,
        this and ``logp_and_grad`` may work in that.
    logp_and_grad
        The value and gradient of a smooth stand-in for ``log_density``, usually the same
        function. It steers searches and moves, so an error in it costs time but not accuracy.
        None if there is no gradient.
    draw_starts
        Finite points spread like the prior. Their density is never needed.
    levels
        For each coordinate: ``SMOOTH``; ``STEPPED`` if the density is a step function of it; or
        the number of values, 0, 1, ..., that it can take. The integral sums over those.
    work, gradient_cost
        Array elements touched by one ``log_density``, about 0.3 ns each, and how many times that
        a gradient takes. Effort is planned from these and never from the clock, so that a seed
        fixes the result.
    chunk
        The number of points that it is efficient to evaluate together.
    factors
        Which coordinates interact, if the source can prove it.
    latent_normal
        Given the coordinates that may be used, and whether every term in them must be normal:
        those that have a normal prior and enter linearly.
    branch_starts
        The optima of the density with each sum of densities or switch held to one branch.
    has_steps
        Whether some of those lie on plateaus, whose mass no optimiser can judge.
    boundaries
        The part of ``logp_and_grad`` that stands in for a region's indicator, with its scope.
        Smoothed factors leave it out, since it can be too steep to take differences of.
    undefined
        Where the density has come out as NaN, and was taken to be zero.
    """

    log_density: Callable[[FloatArray], FloatArray]
    logp_and_grad: Gradient | None
    draw_starts: Callable[[int, Generator], FloatArray]
    levels: IntArray
    work: float = 100
    gradient_cost: float = 3
    chunk: int = 1024
    blocks: tuple[Block, ...] = ()
    factors: Factors | None = None
    latent_normal: "Callable[[BoolArray, bool], LatentNormal | None]" = lambda allowed, exact: None
    prior: Prior | None = None
    branch_starts: Callable[[Generator], FloatArray] | None = None
    has_steps: bool = False
    boundaries: tuple[BoolArray, Gradient] | None = None
    undefined: Undefined | None = None

    @property
    def dim(self) -> int:
        return len(self.levels)

    @property
    def smooth(self) -> BoolArray:
        return self.levels == SMOOTH

    @property
    def is_differentiable(self) -> bool:
        """Whether there is a gradient, and it says something of every coordinate."""
        return self.logp_and_grad is not None and bool(self.smooth.all())

    @property
    def has_funnels(self) -> bool:
        """Whether a scale governs the prior of other coordinates, of which many are left."""
        return bool(self.prior and self.prior.redraws) and self.dim > FEW

    @property
    def move_work(self) -> float:
        """Of a gradient, with that of a dense fit and the overhead of a call."""
        return self.gradient_cost * self.work + 2 * self.dim**2 + 1e4

    @property
    def as_factors(self) -> Factors:
        """Its factors, or else the whole density as one."""
        scopes = csr_array(np.ones((1, self.dim), dtype=bool))
        return self.factors or Factors(lambda x, _: self.log_density(x)[:, None], scopes, self.work)

    def gradient(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """``logp_and_grad``, for code that runs only where there is one."""
        assert self.logp_and_grad is not None
        return self.logp_and_grad(x)

    def affordable(self, work: float, least: int, most: int) -> int:
        """How many evaluations ``work`` pays for: a power of two between the limits."""
        return int(np.clip(2 ** np.floor(np.log2(max(work / self.work, 1))), least, most))
