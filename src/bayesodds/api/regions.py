"""The prior and posterior mass of a region."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import FloatArray
from ..engine.integral import Integral
from ..engine.leads import Leads
from ..engine.run import OutOfBudgetError
from ..engine.within import integrate_within
from ..hypotheses.restriction import Restriction
from ..hypotheses.space import Space
from ..hypotheses.statements import logic
from .options import Session
from .question import Claim, Question

_ROUGH = 4.0  # times the target error, for an integral that only lends its proposal
_DRAW_WORK = 3000
_CHEAP = 5000
_FEW_TOUCHED = 3
_NEGLIGIBLE = 0.01  # a share whose own error cannot matter to its complement
_BULK = 0.15  # a region that holds this much is sampled with the whole's own proposal
_WIDE_BULK = 0.02  # and this much, if it bounds so many coordinates that a new fit would be hard


def error_shares(question: Question) -> tuple[float, float]:
    """The shares of the target error that a prior mass and a posterior mass may each take.

    A Bayes factor is made of two of each. The work is least with variances that go as the square
    roots of the costs.
    """
    costs = np.sqrt([s.target.work + _DRAW_WORK for s in (question.prior, question.posterior)])
    prior, posterior = np.sqrt(costs / costs.sum() / 2)
    return float(prior), float(posterior)


@dataclass(frozen=True)
class Mass:
    """A log integral."""

    log: float
    mcse: float = 0.0
    problems: tuple[str, ...] = ()
    method: str = "exact"

    @classmethod
    def of(cls, integral: Integral) -> "Mass":
        return cls(integral.log, integral.mcse, integral.problems, integral.method)


@dataclass(frozen=True, eq=False)
class Regions:
    """Weighs parts of one space to ``share`` of the target error.

    ``known`` is the integral of the whole space, if that has been found already. ``near`` are
    points from a space of which this one is a slice, if that has one mode.
    """

    question: Question
    space: Space
    session: Session
    share: float
    known: Integral | None = None
    near: FloatArray | None = None

    @cached_property
    def whole(self) -> Integral:
        return self.known or self._integral(_ROUGH)

    def _integral(self, share: float) -> Integral:
        return self.session.integrate(self.space.target, share=share, leads=Leads(near=self.near))

    @cached_property
    def typical(self) -> FloatArray:
        """Finite points from the space, or like the prior's if its integral failed."""
        rng, target = self.session.rng, self.space.target
        x = self.whole.typical(256, rng) if self.whole.has_draws else target.draw_starts(256, rng)
        return np.where(np.isfinite(x), x, target.draw_starts(256, rng)) if target.dim else x

    @property
    def _is_cheap(self) -> bool:
        """Whether a new search costs next to nothing."""
        return self.space.target.work < _CHEAP

    def _has_formula(self, restriction: Restriction) -> bool:
        """Whether the region's probability is a normal one, given the coordinates that are left."""
        target = restriction.target
        found = target.latent_normal(target.smooth, True) if restriction.half_space else None
        if found is None or found.half_space is None:
            return False
        return self.whole.reduced.dim <= target.dim - len(found.latent)

    def partition(self, regions: Sequence[Claim]) -> dict[Claim, Mass]:
        """The masses of regions that make up the space. One that holds nearly all of it is the
        whole less the others, if the whole is known well enough."""
        if len(regions) == 1:
            return {regions[0]: self.mass(regions[0].rest)}
        if not self.whole.has_draws:
            return dict.fromkeys(regions, Mass.of(self.whole))
        elements, whole = self.space.elements(self.typical)[0], self.whole
        largest = max(regions, key=lambda c: self.question.region(c.rest).holds(elements).sum())
        masses = {claim: self.mass(claim.rest) for claim in regions if claim is not largest}
        rest = np.exp([mass.log - whole.log for mass in masses.values()]).sum()
        allowed = self.share * self.session.options.target_mcse
        if rest < _NEGLIGIBLE and whole.mcse < allowed and not whole.problems:
            remainder = Mass(whole.log + np.log1p(-rest), whole.mcse / (1 - rest), (), whole.method)
            return masses | {largest: remainder}
        return masses | {largest: self.mass(largest.rest)}

    def mass(self, formula: logic.Formula) -> Mass:
        session, share = self.session, self.share
        if self.question.is_certain(formula):
            return Mass.of(self.known or self._integral(share))
        restriction = Restriction.of(self.space, self.question.region(formula), self.typical)
        inside, whole = restriction.holds(self.typical).mean(), self.whole
        has_formula = self._has_formula(restriction)
        is_narrow = restriction.touched.sum() <= _FEW_TOUCHED
        # With few coordinates to bound, a region's own fit on Sobol points beats counting draws.
        is_counted = inside >= (_BULK if is_narrow else _WIDE_BULK) and not (
            is_narrow and self._is_cheap and inside < 0.9
        )
        if (
            is_counted
            and not has_formula
            and whole.has_draws
            and not whole.parts
            and (session.options.method in ("auto", whole.method))
            and whole.method != "bridge"
        ):
            goal, rng = share * session.options.target_mcse, session.rng.spawn(1)[0]
            return Mass.of(
                integrate_within(whole, restriction.holds, inside, goal, rng, session.run)
            )
        space = replace(self.space, target=session.run.metered(self.space.target))
        try:
            with session.run.active():
                region = self.question.without_empty_cases(formula, space)
                inner = region and Restriction.of(space, region, self.typical)
                found = inner and inner.sharpened(self.typical, session.rng, self.space)
        except OutOfBudgetError:
            return Mass.of(Integral.unfinished(space.target))
        # With its boundary integrated over, a region is much like the whole.
        leads = Leads(near=self.typical if has_formula and whole.has_one_mode else None)
        return (
            Mass.of(session.integrate(found, share=share, leads=leads)) if found else Mass(-np.inf)
        )
