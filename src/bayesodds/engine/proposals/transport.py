"""A change of coordinates, learnt from draws, in which the target is close to a standard normal."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...arrays import BoolArray, FloatArray, Gradient
from ...model.target import Target
from ...numerics.maps import Map
from ...numerics.maps.coupling import Coupling
from ...numerics.maps.linear import Linear
from ...numerics.maps.warp import Warp, skewed_axes
from ...words import counted
from ..run import check_budget

_HELD_OUT = 8  # one chain in so many judges the maps that the others were fitted to
_GAIN = 0.03  # in mean log density, for which a further map is worth its work
_OUTLIER = 10.0  # the most that one held-out state may count for
_INDEPENDENCE = 0.7  # of the successive states of a chain
_MOST_COUPLINGS = 6
_MOST_SKEWED = 32  # coordinates in which skewed directions are looked for


@dataclass(frozen=True, eq=False)
class Transport:
    """A ``Layer`` of ``maps``, of which the first gives the target's own coordinates."""

    maps: tuple[Map, ...]
    copies = 1

    def refitted(self, x: FloatArray, gradient: FloatArray, scales: BoolArray) -> "Transport":
        """New maps, or these with any more that help, whichever suit held-out chains better.

        Both arrays have shape (state, chain, coordinate). If there are ``scales`` that may make a
        funnel, couplings are also tried along the principal axes of the other coordinates.
        """
        is_held, dim = np.arange(x.shape[1]) % _HELD_OUT == 0, x.shape[2]
        held = x[:, is_held].reshape(-1, dim)
        x, gradient = (each[:, ~is_held].reshape(-1, dim) for each in (x, gradient))
        first = _Partial.of((), x, gradient, held)
        fit = first.extended()
        if scales.any() and not scales.all():
            turned = first.followed_by(Linear.principal(x, gradient, ~scales)).coupled()
            for step in (_Partial.coupled, _Partial.warped):
                turned = better if (better := step(turned)).beats(turned) else turned
            fit = turned if turned.beats(fit) else fit
        if self.maps[:-1] and not fit.beats(kept := first.followed_by(*self.maps[:-1])):
            fit = kept.extended()
        return Transport((*fit.maps, fit.linear))

    @classmethod
    def from_weighted(cls, x: FloatArray, log_weights: FloatArray) -> list["Transport"]:
        """Warps along the coordinates, and along the most skewed directions. They do not whiten."""
        found = [cls((Warp.fitted(x, log_weights),))]
        if 1 < x.shape[1] <= _MOST_SKEWED:
            axes = skewed_axes(x, log_weights)
            found.append(cls((axes, Warp.fitted(axes.inverse(x), log_weights))))
        return found

    @property
    def action(self) -> str:
        return f"through {counted(len(self.maps), 'fitted map')}"

    @property
    def work(self) -> float:
        return sum(each.work for each in self.maps)

    def lift(self, x: FloatArray, rng: Generator | None = None) -> tuple[FloatArray, FloatArray]:
        added = np.zeros(len(x))
        for each in reversed(self.maps):
            x, log_jacobian, _ = each.forward(x)
            added -= log_jacobian
        return x, added

    def lower(self, points: FloatArray) -> FloatArray:
        for each in self.maps:
            points = each.inverse(points)
        return points

    def log_density(self, points: FloatArray) -> FloatArray:
        return self.lift(self.lower(points))[1]

    def pulled_back(self, logp_and_grad: Gradient) -> Gradient:
        def in_lower_coordinates(x: FloatArray) -> tuple[FloatArray, FloatArray]:
            pullbacks, total = [], np.zeros(len(x))
            for each in reversed(self.maps):
                x, log_jacobian, pullback = each.forward(x)
                total += log_jacobian
                pullbacks.append(pullback)
            log, gradient = logp_and_grad(x)
            for pullback in reversed(pullbacks):
                gradient = pullback(gradient)
            return log + total, gradient

        return in_lower_coordinates

    def applied(self, target: Target) -> Target:
        """``target`` as a density of the lower coordinates."""

        def log_density(y: FloatArray) -> FloatArray:
            x, added = self.lift(y)
            return np.fmax(target.log_density(x) - added, -np.inf)

        return Target(
            log_density,
            target.logp_and_grad and self.pulled_back(target.logp_and_grad),
            lambda size, rng: self.lower(target.draw_starts(size, rng)),
            target.levels,
            target.work + self.work,
            (target.gradient_cost * target.work + 2 * self.work) / (target.work + self.work),
            target.chunk,
        )


@dataclass(frozen=True, eq=False)
class _Partial:
    """The ``maps`` so far, with the draws and gradients behind them and a last, linear fit to
    those. ``scores`` are the log densities that it gives to the ``held`` draws."""

    maps: tuple[Map, ...]
    x: FloatArray
    gradient: FloatArray
    held: FloatArray
    linear: Linear
    scores: FloatArray

    @classmethod
    def of(
        cls, maps: tuple[Map, ...], x: FloatArray, gradient: FloatArray, held: FloatArray
    ) -> "_Partial":
        check_budget()
        transport = Transport((*maps, linear := Linear.fitted(x, gradient)))
        y = transport.lower(held)
        scores = transport.lift(y)[1] - np.square(y).sum(axis=1) / 2
        return cls(maps, x, gradient, held, linear, scores)

    def followed_by(self, *new: Map) -> "_Partial":
        x, gradient = self.x, self.gradient
        for each in new:
            x = each.inverse(x)
            gradient = each.forward(x)[2](gradient)
        return self.of((*self.maps, *new), x, gradient, self.held)

    def extended(self) -> "_Partial":
        """With couplings while they suit the held draws, then a warp, and then both once more."""
        fit = self
        for _ in range(2):
            while len(fit.maps) < _MOST_COUPLINGS and (better := fit.coupled()).beats(fit):
                fit = better
            is_warped = bool(fit.maps) and isinstance(fit.maps[-1], Warp)
            if is_warped or not (better := fit.warped()).beats(fit):
                break
            fit = better
        return fit

    def coupled(self) -> "_Partial":
        try:
            return self.followed_by(Coupling.fitted(self.x, self.gradient, self.linear))
        except np.linalg.LinAlgError:  # the draws have too little spread to fit one to
            return self

    def warped(self) -> "_Partial":
        return self.followed_by(Warp.fitted(self.x, np.zeros(len(self.x)), _INDEPENDENCE))

    def beats(self, other: "_Partial") -> bool:
        return bool((self.scores - other.scores).clip(-_OUTLIER, _OUTLIER).mean() > _GAIN)
