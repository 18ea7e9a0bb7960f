"""The ways to fit a proposal. Each yields plans, of which the last is its best."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.random import Generator

from ..arrays import FloatArray
from ..model.simplify import MOST_OUTER, independent_coordinates
from ..model.target import FEW, Target
from ..numerics.mixture import Mixture
from ..numerics.points import effective_size
from .estimators.moves import MIXTURE_DIMENSIONS
from .general import by_tempering, by_transport
from .leads import Leads
from .plan import EVEN, FAIR, USABLE, Plan
from .proposals.adaptive import Fit, adapt, approach, broad_mixture
from .proposals.blocks import Blocks
from .proposals.conditional import Conditional
from .proposals.independent import Independent
from .proposals.modes import Modes, find_modes, high_points
from .proposals.population import FIRST_CHAINS, Population
from .proposals.relabelling import find_labels
from .proposals.series import Series
from .proposals.signs import find_signs
from .proposals.sparse_normal import SparseNormal
from .refine import PATCHABLE, refined

MOST_COUPLED = 2000  # coordinates that one dense proposal may span
_MIXTURE_FIRST = 8  # coordinates in which a mixture follows skew better than other routes repay
_MIXTURE_LIMIT = 100  # coordinates beyond which a mixture is a last resort
_NEAR_NORMAL, _CHEAP_GRADIENT = 0.6, 2e6  # a relative variance, and work
_UNSEEN_MODES, _NEARLY_ALL = 0.01, 0.98  # shares of the mass
_OUTER_POINTS, _MOST_TRIAL = 3000, 3e11  # that a fit takes, and the most work to spend on one
_NEAR_DRAWS = 32  # effective ones, from which chains can start
_LEAST_INSIDE = 0.3
_WORTH_LEARNING, _LEARNT_DRAWS = 3e9, 512  # the work of the fits that an estimate would make
_MOSTLY = 3  # times the work of a fit, beyond which that of its draws is what matters
_MOST_GAINED = 4  # times cheaper that a transport becomes after its second round
_SKIPPED_ROUNDS = 2  # of chains, whose work is done by earlier draws
_SPREAD = 3.0  # a first guess at a marginal standard deviation, in conditional ones


@dataclass(frozen=True)
class Route:
    """``plans`` takes points that may hold mass, and ``trial`` is roughly its work.

    A route that ``learns`` can use what a failed check found.
    """

    plans: Callable[[FloatArray], Iterator[Plan]]
    trial: float
    learns: bool = False


@dataclass(eq=False)
class Routes:
    """Those that suit ``target``, the most promising first, for an estimate with error ``goal``.

    Hints beyond the first ``old_hints`` come from checks that have failed.
    """

    target: Target
    goal: float
    rng: Generator
    needs_mixture: bool
    leads: Leads = field(default_factory=Leads)
    old_hints: int = 0
    _start: Plan | None = None
    _population: Population | None = None
    _anneals: bool = False
    _has_modes: bool = False
    _has_found_mass: bool = False

    def __iter__(self) -> Iterator[Route]:
        """What comes later depends on what the routes before have found."""
        target = self.target
        # Sums of densities multiply the modes, which quadratures take one coordinate at a time.
        is_few = target.dim <= _MIXTURE_FIRST and not (
            target.branch_starts and independent_coordinates(target).any()
        )
        yield from self._mixtures if is_few else ()
        yield from self._structured()
        blocks, is_cheap, rival = [], False, np.inf
        if target.dim > _MIXTURE_FIRST and (layer := Blocks.of(target, self.rng)):
            blocks = [Route(partial(self._blocks, layer), _OUTER_POINTS * layer.fit_work)]
            is_cheap = bool(layer.outer.sum() <= FEW)
            rival = np.inf if is_cheap else layer.fit_work
        yield from blocks * is_cheap + self._mixtures * (not is_few)
        has_transport = (
            self._start is not None and target.is_differentiable and target.dim > _MIXTURE_FIRST
        )
        # One transport follows several modes badly. A mixture does better, while it can be fitted.
        gradients = 1e5 * (1 + target.dim / PATCHABLE) ** 2  # that tempering takes
        is_beyond = target.dim > MIXTURE_DIMENSIONS or gradients * target.move_work > _MOST_TRIAL
        is_first = has_transport and (not self._has_modes or is_beyond)
        if is_first:
            yield self._dense(partial(self.transport, rival=rival), 2e4 + 300 * target.dim)
        yield from blocks * (not is_cheap)
        if target.dim <= MOST_COUPLED:
            is_needless = is_first and not self._has_modes and target.dim > PATCHABLE
            # No mixture can hold modes that the search could not count.
            is_needless |= is_first and bool(self._start and self._start.problems)
            yield replace(
                self._dense(self.general, np.inf if is_needless else gradients),
                # Only in few dimensions does it lay components where a check has failed.
                learns=target.dim <= PATCHABLE or is_first or not has_transport,
            )
        if has_transport and not is_first:
            yield self._dense(self.transport, np.inf)

    @property
    def _mixtures(self) -> list[Route]:
        dim = self.target.dim
        return [self._dense(self.mixture, 1e4 + 100 * dim)] * (dim <= MOST_COUPLED)

    def _dense(self, plans: Callable[[FloatArray], Iterator[Plan]], gradients: float) -> Route:
        """It is a last resort if a sparse normal had to anneal, since it would from further off."""
        return Route(
            plans, np.inf if self._anneals else gradients * self.target.move_work, learns=True
        )

    def _structured(self) -> Iterator[Route]:
        target = self.target
        quadratures = [Route(self.quadratures, 5e7 * target.dim)]
        if series := Series.of(target):
            work = series.fit_work * (_OUTER_POINTS if series.outer.any() else 20)
            quadratures += [Route(partial(self._series, series), work)] * (work < _MOST_TRIAL)
        if normal := self._normal:
            sparse = [Route(partial(self._conditional, normal), 500 * normal.fit_work)]
            if normal.is_concave(self.rng):
                yield from sparse + quadratures
            else:  # one normal cannot follow several modes, so it is a last resort
                yield from quadratures + sparse * (target.dim > _MIXTURE_LIMIT)
        else:
            yield from quadratures

    def quadratures(self, hints: FloatArray) -> Iterator[Plan]:
        if layer := Independent.of(self.target, hints, self.rng):
            yield from self._conditional(layer, hints)

    def _series(self, layer: Series, hints: FloatArray) -> Iterator[Plan]:
        target, rng = self.target, self.rng
        points = (
            np.r_[high_points(target, hints, rng).x, hints] if target.is_differentiable else hints
        )
        yield from self._conditional(layer.placed(points, rng), hints)

    def _blocks(self, layer: Blocks, hints: FloatArray) -> Iterator[Plan]:
        """Any chains that the transport has run give a first fit of the blocks."""
        core = None
        if (chains := self._population) and layer.outer.any():
            with suppress(np.linalg.LinAlgError):  # the draws have too little spread
                layer, core = layer.learnt(np.concatenate(chains.x), self.rng)
        yield from self._conditional(layer, hints, core)

    def mixture(self, hints: FloatArray) -> Iterator[Plan]:
        """Student t components at the modes, refitted to their own weights."""
        target = self.target
        symmetry = find_labels(target, self.rng) or find_signs(target, self.rng)
        searched = symmetry.folded(target) if symmetry else target
        hints = symmetry.lower(hints) if symmetry else hints
        near = None if symmetry else self.leads.near
        modes = find_modes(searched, hints, self.rng, near) if searched.is_differentiable else None
        start = _unfitted(searched, modes, self.rng)
        # A search ends anywhere in the neck of a funnel, and those ends are no modes.
        is_single = start[0].log_weights.max() > np.log(_NEARLY_ALL)
        self._has_modes = symmetry is not None or not (is_single or target.has_funnels)
        # Beyond a few dimensions, more components around one mode pave only the bulk of a funnel or
        # a skew, and their pilot cannot tell. The transport is fitted to draws that show the tails.
        defers = not self._has_modes and target.is_differentiable and target.dim > PATCHABLE
        defers &= target.move_work < _CHEAP_GRADIENT
        is_large = defers or target.dim > MIXTURE_DIMENSIONS
        fit = adapt(searched, *start, self.rng, 3 if is_large else 12)
        # Cooling from the prior would only find the same place, or on a rugged surface a lower one.
        is_near = not self._has_modes and effective_size(fit.log_weights) > _NEAR_DRAWS
        self._has_found_mass = is_near or bool(modes and modes.is_rugged and not symmetry)
        plan = Plan(target, searched, fit, fit.variance, symmetry)
        has_one = bool(modes and modes.mixture) and len(start[0]) == 1 and not symmetry
        self._start = _with_search(replace(plan, has_one_mode=has_one), modes)
        # No optimiser has searched a discrete coordinate, so that is left to tempering.
        if target.smooth.all() and fit.variance < (_NEAR_NORMAL if defers else FAIR):
            yield from refined(self._start, hints, self.goal, self.rng)

    def transport(self, hints: FloatArray, rival: float = np.inf) -> Iterator[Plan]:
        """Chains go on from where they were, and some from the hints that are new.

        They stop if no further round would bring its cost down to that of a ``rival`` route.
        """
        assert self._start is not None
        target, rng = self.target, self.rng
        news, self.old_hints = hints[self.old_hints :], len(hints)
        skipped = 0
        if self._population is None and (points := self.leads.points) is not None:
            self._population = Population.from_draws(target, points, rng)
            skipped = _SKIPPED_ROUNDS
        elif self._population is None and self._has_found_mass:
            self._population = Population.from_fit(target, self._start.fit, rng)
        if first := self._population or Population.from_prior(target, rng):
            # Chains feel a region's walls only softly, and annealing cannot bring back those that
            # end outside. Tempering keeps to the walls themselves.
            inside = np.isfinite(target.log_density(first.x[-1])).mean()
            if inside < _LEAST_INSIDE and target.dim <= MIXTURE_DIMENSIONS:
                return
            for plan, latest in by_transport(self._start, first, news, self.goal, rng, skipped):
                self._population = latest
                yield plan
                if plan.cost > _MOST_GAINED * rival and latest.x.shape[1] > FIRST_CHAINS:
                    break

    def general(self, hints: FloatArray) -> Iterator[Plan]:
        """Posterior draws by tempering, a fit to those, and tempering from that if need be."""
        assert self._start is not None
        hints = self._start.layer.lower(hints) if self._start.layer else hints
        yield from by_tempering(self._start, hints, self.goal, self.rng)

    @cached_property
    def _normal(self) -> SparseNormal | None:
        found = self.target.latent_normal(self.target.smooth, False)
        is_worthwhile = (
            found and len(found.latent) > FEW and self.target.dim - len(found.latent) <= MOST_OUTER
        )
        return SparseNormal.of(self.target) if is_worthwhile else None

    def _conditional(
        self, layer: Conditional, hints: FloatArray, fitted: Mixture | None = None
    ) -> Iterator[Plan]:
        """A mixture for the outer coordinates, perhaps ``fitted``, and ``layer`` for the rest."""
        outer, rng = int(layer.outer.sum()), self.rng
        if outer > min(MOST_OUTER, max(len(layer.inner) / 2, FEW)) or (
            self.needs_mixture and not outer
        ):
            return
        core = broad = broad_mixture(layer.target, rng)
        optima = hints[:0]
        if self.target.is_differentiable and self.leads.near is None:
            ends = high_points(self.target, hints, rng)
            optima, factors = (
                ends.x[ends.settled],
                _SPREAD * layer.lower(ends.scale)[:, :, None] * np.eye(outer),
            )
            if outer and len(factors):
                even = np.full(len(factors), -np.log(len(factors)))
                layer = layer.started_at(layer.lower(optima[:1])) if len(optima) else layer
                core = Mixture(even, layer.lower(ends.x), factors, broad.levels).joined(broad, 0.5)
        if outer and (points := self.leads.points) is not None:
            layer = layer.started_at(layer.lower(points[:1]))
            core = Mixture.around(layer.lower(points), broad.levels).joined(core, 0.2)
        core = fitted or (approach(layer.target, core, rng) if outer else broad)
        hints = layer.lower(hints)
        typical = core.draw(rng.uniform(0.1, 0.9, (6, core.width)), rng)[0]
        layer, noise = layer.started_at(typical[:1]).tuned(typical, rng)
        if noise > USABLE:
            return
        self._anneals |= isinstance(layer, SparseNormal) and layer.temperatures > 1
        fit = (
            adapt(layer.target, core, broad, rng)
            if outer
            else Fit(core, broad, typical, np.zeros(6))
        )
        if len(optima):  # the neck of a funnel is high, but far from the outer coordinates' mass
            optima = optima[
                fit.core.log_density(layer.lower(optima))
                > np.median(fit.core.log_density(fit.x)) - 5
            ]
        is_dear = fit.variance * layer.fit_work / self.goal**2 > _WORTH_LEARNING
        if outer and is_dear and layer.work < _MOSTLY * layer.fit_work:
            x = fit.core.draw(rng.random((_LEARNT_DRAWS, fit.core.width)), rng)[0]
            layer = (layer.interpolating(x) or layer).balanced(noise)
        noise /= layer.copies
        plan = Plan(self.target, layer.target, fit, fit.variance, layer, noise, optima=optima)
        plan = replace(plan, has_one_mode=self.target.is_differentiable and len(optima) < 2)
        plan.diagnostics["latent_coordinates"] = len(layer.inner)
        is_searched = plan.variance < EVEN and layer.target.smooth.all()
        yield from (refined if is_searched else by_tempering)(plan, hints, self.goal, rng)


def _unfitted(target: Target, modes: Modes | None, rng: Generator) -> tuple[Mixture, Mixture]:
    """A first mixture, and one as broad as the prior."""
    broad = broad_mixture(target, rng)
    if target.logp_and_grad is None:
        return approach(target, broad, rng), broad
    return (modes and modes.mixture) or broad, broad


def _with_search(plan: Plan, modes: Modes | None) -> Plan:
    if modes is None:
        return plan
    problem = (
        f"New modes were still turning up after {modes.starts:,} searches, so some mass may be "
        "missing. If the labels of mixture components can be exchanged, order them; otherwise "
        "narrow the priors."
    )
    diagnostics = {"starts": modes.starts, "modes": len(modes.mixture or [None])}
    problems = (problem,) * (modes.unseen > _UNSEEN_MODES)
    return replace(plan, modes=modes.mixture, problems=problems, diagnostics=diagnostics)
