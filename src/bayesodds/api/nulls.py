"""The prior and posterior mass of a point null's slice."""

from dataclasses import replace

import numpy as np

from ..arrays import FloatArray
from ..errors import UnsupportedModelError
from ..hypotheses.equality import Slice, best_slice, diverges, independent_equations
from ..hypotheses.statements import logic
from ..hypotheses.statements.algebra import Form, composed
from ..hypotheses.statements.syntax import shortened
from ..sources.pymc.collapse import collapsing_scale
from ..sources.pymc.quantities import element_map
from .options import Session
from .question import Claim, Question
from .regions import Mass, Regions, error_shares

_DEPTHS = (8, 12, 16, 20, 24)  # log distances inside a boundary, relative to typical draws
_FAR = 150  # and further, where the evidence is still falling there
_CONVERGED = 0.25  # a change over one such step, which leaves a bias 50 times smaller


class PointNull:
    """The model conditioned on a claim's equalities. Making one raises if that has no prior."""

    def __init__(self, question: Question, claim: Claim, session: Session) -> None:
        self.question, self.claim, self.session = question, claim, session
        features, prior, rng = question.features, question.prior, session.rng
        every = features.evaluator(claim.zeros)
        rows = independent_equations(
            prior, every, coupled := question.behind(claim.zeros, prior), rng
        )
        self.forms = features.evaluator([claim.zeros[row] for row in rows])
        self.choices = list(Slice.choices(prior, self.forms, coupled, rng)) if rows else []
        if not self.choices:
            raise self._refusal(
                "no one parameter moves its quantity steadily up or down",
                "State it about the parameters behind that quantity",
            )

        draws = question.draws[np.isfinite(prior.target.log_density(question.draws))]
        values = every(prior.elements(draws if len(draws) > 8 else question.draws)[0])[0]
        self.sides = self._boundary(values[:, rows])
        self.near = _near(values[:, rows])
        piece = best_slice(self.choices, self.sides * self.near * np.exp(-_DEPTHS[1]))
        unmet = np.inf if piece is None else np.abs(every(prior.elements(piece.probes)[0])[0])
        if piece is None or (np.median(unmet, axis=0) > 1e-3 * _near(values)).any():
            raise self._refusal(
                "it lies outside the prior's support, or its equalities contradict each other",
                "Check its values against the priors",
            )
        if not self.sides.any():
            names = question.names & set(question.audited.source.standard.natural)
            written = question.audited.source.describe(names, with_data=False, rewrite=False)
            density, elements = (
                written.density,
                [
                    e if e.name in names else next(x for x in question.elements if x.name in names)
                    for e in question.elements
                ],
            )
            equations = composed(self.forms, element_map(density, written.standard, elements))
            scale = collapsing_scale(density, equations, rng)
            if scale or diverges(piece):
                raise self._refusal(
                    "the prior density of its quantity is infinite there"
                    + (f", because {scale!r} can squeeze that to nothing" if scale else ""),
                    "Test a small interval, or a scale itself (as in 'tau == 0'), or use priors "
                    "that keep away from their edges",
                )
        self._check_apart(piece)

    def _check_apart(self, piece: Slice) -> None:
        """Raise if another hypothesis has some probability under this one."""
        question, claim = self.question, self.claim
        on, off = (question.prior.elements(x)[0] for x in (piece.probes, question.draws))
        tolerance = 1e-4 if self.sides.any() else 1e-11

        def settled(each: logic.Atom) -> logic.Formula:
            """Algebra does not see that a Deterministic is zero wherever this null holds."""
            form = question.features.evaluator([each.form])
            vanishes = np.quantile(np.abs(form(on)[0]), 0.9) < tolerance * _near(form(off)[0])[0]
            return logic.atom(Form(), each.relation) if vanishes else each

        for other in question.stated:
            if other is not claim:
                remaining = logic.rewritten(logic.given(other.formula, claim.zeros), settled)
                both = logic.join(True, [claim.rest, remaining])
                question.check_apart(claim, other, both, piece.sliced)

    def masses(self, posterior: Regions) -> tuple[Mass, Mass]:
        """The integrals over the slice of the prior, and of the prior times the likelihood."""
        coupled = self.question.behind(self.claim.zeros, posterior.space)
        choices = list(Slice.choices(posterior.space, self.forms, coupled, self.session.rng))
        if not self.sides.any():
            near = posterior.typical if posterior.whole.has_one_mode else None
            return self._masses_at(choices, 0.0, 1.0, near=near)
        typical = self.forms(posterior.space.elements(posterior.typical)[0])[0]
        inward = self.sides * np.minimum(self.near, _near(typical))
        logs: list[float] = []
        for depth in _DEPTHS:
            before, after = self._masses_at(choices, inward * np.exp(-depth), 1.0 if logs else 8.0)
            logs.append(after.log - before.log)
            changes = np.diff(logs)
            if len(changes) and (before.problems or after.problems):
                return before, after
            if logs[-1] == -np.inf or (len(changes) and abs(changes[-1]) < _CONVERGED):
                return before, after
            if len(changes) > 1 and abs(changes[-1]) > abs(changes[-2]) / 2:
                if changes[-1] < 0:
                    return self._limit(choices, inward * np.exp(-depth), before)
                raise self._refusal(
                    "the likelihood grows without bound towards it", "Test a small interval"
                )
        problem = "The evidence was still changing close to the boundary. Test a small interval."
        return before, replace(after, problems=(*after.problems, problem))

    def _limit(self, choices: list[Slice], offset: FloatArray, before: Mass) -> tuple[Mass, Mass]:
        """The evidence falls towards the edge, but it may level off at a value that is not zero."""
        shallow, deep = (
            self._masses_at(choices, offset, loose, d)
            for loose, d in ((8.0, _FAR), (1.0, 2 * _FAR))
        )
        change = (deep[1].log - deep[0].log) - (shallow[1].log - shallow[0].log)
        return deep if abs(change) < _CONVERGED or deep[1].problems else (before, Mass(-np.inf))

    def _masses_at(
        self,
        choices: list[Slice],
        offset: FloatArray | float,
        looseness: float,
        further: float = 0,
        near: FloatArray | None = None,
    ) -> tuple[Mass, Mass]:
        def mass(choices: list[Slice], share: float, near: FloatArray | None = None) -> Mass:
            piece = best_slice(choices, offset)
            if piece and further:
                inner = piece.at(offset * np.exp(4))
                piece = inner and piece.beyond(inner, further)
            if piece is None:
                return Mass(-np.inf)
            near = None if near is None else near[:, piece.kept]
            regions = Regions(
                self.question, piece.sliced, self.session, looseness * share, near=near
            )
            return regions.mass(self.claim.rest)

        prior_share, posterior_share = error_shares(self.question)
        before = mass(self.choices, prior_share)
        if before.log == -np.inf and not further:
            raise self._refusal("its conditions cannot be met together", "Check them")
        return before, mass(choices, posterior_share, near)

    def _boundary(self, values: FloatArray) -> FloatArray:
        """For each equation, the sign of the only side of zero that the prior reaches, or 0."""
        sides = (values >= 0).all(axis=0).astype(float) - (values <= 0).all(axis=0)
        inside = sides * _near(values) * 1e-7
        for i in np.flatnonzero(sides):
            beyond = np.where(np.arange(len(sides)) == i, -inside, inside)
            sides[i] *= best_slice(self.choices, beyond) is None
        return np.asarray(sides)

    def _refusal(self, reason: str, remedy: str) -> UnsupportedModelError:
        return UnsupportedModelError(
            f"The point null {shortened(self.claim.name)} has no well-defined prior or evidence: "
            f"{reason}. {remedy}, or write the null as its own model and use compare()."
        )


def _near(values: FloatArray) -> FloatArray:
    """A distance from zero that nine in ten of each column's values exceed."""
    return np.asarray(np.nanquantile(np.abs(values), 0.1, axis=0).clip(1e-100))
