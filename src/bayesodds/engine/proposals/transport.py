"""A change of coordinates, learnt from draws, in which the target is close to a standard normal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from ...arrays import BoolArray, FloatArray, Gradient, IntArray, in_single_precision
from ...model.target import Target
from ...numerics.maps import Map
from ...numerics.maps.coupling import Coupling
from ...numerics.maps.linear import Linear
from ...numerics.maps.parents import candidates
from ...numerics.maps.warp import Warp, skewed_axes
from ...words import counted
from ..run import check_budget

_HELD_OUT = 8  # one chain in so many judges the maps that the others were fitted to
_GAIN = 0.03  # in mean log density, for which a further map is worth its work
_GAIN_SHARE, _MOST_GAIN, _JUDGED = 0.008, 0.5, 256
_OUTLIER = 10.0  # the most that one held-out state may count for
_INDEPENDENCE = 0.7  # of the successive states of a chain
_MOST_COUPLINGS = 6
_MOST_SKEWED = 32  # coordinates in which skewed directions are looked for


@dataclass(frozen=True, eq=False)
class Transport:
    """A ``Layer`` of ``maps``, of which the first gives the target's own coordinates."""

    maps: tuple[Map, ...]
    copies = 1

    def refitted(
        self, x: FloatArray, gradient: FloatArray, scales: BoolArray, hubs: IntArray
    ) -> "Transport":
        """New maps, or these with any more that help, whichever suit held-out chains better.

        Both arrays have shape (state, chain, coordinate). If there are ``scales`` that may make a
        funnel, couplings are also tried along the principal axes of the other coordinates. Any
        ``hubs`` are tried as the first parents, since a thin ridge hides them from a linear fit.
        """
        first = _Partial.split(x, gradient)
        fit = first.about(hubs).extended()
        if scales.any() and not scales.all():
            turned = first.followed_by(Linear.principal(first.x, first.gradient, ~scales)).coupled
            turned = better if (better := turned.warped()).beats(turned) else turned
            fit = turned if turned.beats(fit) else fit
        if self.maps[:-1] and not fit.beats(kept := first.followed_by(*self.maps[:-1])):
            fit = kept.extended()
        return Transport((*fit.maps, fit.linear))

    @classmethod
    def rough(cls, x: FloatArray, gradient: FloatArray, hubs: IntArray) -> "Transport":
        """Just enough for the same chains to move well."""
        if not len(hubs):
            return cls((Linear.fitted(np.concatenate(x), np.concatenate(gradient)),))
        fit = _Partial.split(x, gradient).about(hubs)
        return cls((*fit.maps, fit.linear))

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
            for each in reversed(self._single if x.dtype == np.float32 else self.maps):
                x, log_jacobian, pullback = each.forward(x)
                total += log_jacobian
                pullbacks.append(pullback)
            log, gradient = logp_and_grad(x)
            gradient = gradient.astype(x.dtype, copy=False)
            for pullback in reversed(pullbacks):
                gradient = pullback(gradient)
            return log + total, gradient

        return in_lower_coordinates

    @cached_property
    def _single(self) -> list[Map]:
        return [in_single_precision(each) for each in self.maps]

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

    @classmethod
    def split(cls, x: FloatArray, gradient: FloatArray) -> "_Partial":
        """With no maps yet, and some of the chains held out."""
        is_held = np.arange(x.shape[1]) % _HELD_OUT == 0
        parts = x[:, ~is_held], gradient[:, ~is_held], x[:, is_held]
        return cls.of((), *map(np.concatenate, parts))

    def about(self, hubs: IntArray) -> "_Partial":
        return fit if len(hubs) and (fit := self.coupled_to(hubs)).beats(self) else self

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
            while len(fit.maps) < _MOST_COUPLINGS and (better := fit.coupled) is not fit:
                fit = better
            is_warped = bool(fit.maps) and isinstance(fit.maps[-1], Warp)
            if is_warped or not (better := fit.warped()).beats(fit):
                break
            fit = better
        return fit

    @cached_property
    def coupled(self) -> "_Partial":
        """With a coupling that helps, if there is one. The more promising kind is tried first."""
        for promise, parents, own in candidates(self.x, self.gradient, self.linear):
            if promise > self.worthwhile and (fit := self.coupled_to(parents, own)).beats(self):
                return fit
        return self

    def coupled_to(self, parents: IntArray, own: IntArray | None = None) -> "_Partial":
        try:
            return self.followed_by(Coupling.fitted(self.x, self.gradient, parents, own))
        except np.linalg.LinAlgError:  # the draws have too little spread to fit one to
            return self

    def warped(self) -> "_Partial":
        return self.followed_by(Warp.fitted(self.x, np.zeros(len(self.x)), _INDEPENDENCE))

    @cached_property
    def worthwhile(self) -> float:
        """The gain that repays a further map: a share of what is left, by Fisher's divergence."""
        x, gradient = self.x[:_JUDGED], self.gradient[:_JUDGED]
        misfit = np.square(gradient @ self.linear.factor + self.linear.inverse(x)).sum(axis=1)
        return float(np.clip(_GAIN_SHARE * np.median(misfit), _GAIN, _MOST_GAIN))

    def beats(self, other: "_Partial") -> bool:
        gain = (self.scores - other.scores).clip(-_OUTLIER, _OUTLIER).mean()
        return bool(gain > other.worthwhile)
