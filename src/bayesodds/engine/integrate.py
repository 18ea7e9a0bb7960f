"""Run the stages: simplify, fit, estimate on fresh draws, check, and fit again if a check fails."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray
from ..errors import UnsupportedModelError
from ..model.reduction import Reduction
from ..model.simplify import independent_blocks, independent_parts, simplify, simplify_partly
from ..model.target import Target
from ..words import counted
from .checks.checker import Checker
from .checks.identities import fault_in
from .choice import FIT_BUDGET, Choice
from .estimate import Estimate, estimate
from .integral import OUT_OF_BUDGET, Integral
from .leads import Leads
from .plan import MARGIN, Plan
from .routes import MOST_COUPLED, Routes
from .run import OutOfBudgetError, Run, shared

_SHORT_RUN, _PILOT_MCSE = 1e10, 0.05  # the work that a first estimate may plan, and else its aim
_FEW_DRAWS = 1500  # which cost little more than a pilot and its checks would
_ESTIMATE_BUDGET = 0.9  # the share of the budget by which sampling must end
_SHARED_FIT = 24  # coordinates in small blocks, beyond which one proposal beats a fit for each
_HINTS = 256  # of the user's draws


def integrate(
    target: Target,
    *,
    method: str = "auto",
    target_mcse: float = 0.01,
    rng: Generator,
    run: Run,
    leads: Leads | None = None,
) -> Integral:
    """Estimate the log integral of ``target``."""
    with run.active():
        stages = _Stages(method, target_mcse, rng, run)
        return stages.integrate(run.metered(target), leads or Leads())


@dataclass(frozen=True)
class _Stages:
    method: str
    target_mcse: float
    rng: Generator
    run: Run

    def integrate(self, target: Target, leads: Leads) -> Integral:
        # A method that was asked for by name runs, so it needs something left to integrate.
        reductions = simplify(target) if self.method == "auto" else simplify_partly(target)
        try:
            integral = self._after(reductions, target, leads)
            if reductions and integral.has_draws:
                x = integral.reduced_typical(integral.reduced.affordable(1e8, 8, 64), self.rng)
                with self.run.untimed():
                    fault = fault_in(reductions, x, self.rng)
                action = "Held the simplified density against the original"
                self.run.record("check", action, f"failed: {fault}" if fault else "passed")
                integral = self._after([], target, leads) if fault else integral
        except OutOfBudgetError:
            return Integral.unfinished(target)
        return integral

    def _after(self, reductions: list[Reduction], whole: Target, leads: Leads) -> Integral:
        target = whole
        for reduction in reductions:
            target, leads = shared(reduction.target), leads.projected(reduction.project)
            self.run.record(
                "simplify", reduction.action, f"{counted(target.dim, 'coordinate')} left"
            )
        parts = independent_parts(target)
        if not target.dim:
            log = float(target.log_density(np.empty((1, 0)))[0])
            self.run.record("estimate", "Evaluated what is left", f"{log:.4f}, exactly")
            problems = self._checker(target, None).below_the_prior(log, 0.0) if reductions else []
            integral = Integral(log, 0.0, "exact", target, tuple(problems))
        elif parts and independent_blocks(target).size <= _SHARED_FIT:
            integral = self._by_parts(target, parts, leads)
        else:
            integral = self._sampled(target, leads)
            if parts and integral.problems and self.run.has_budget(FIT_BUDGET):
                integral = self._by_parts(target, parts, leads)
        return replace(integral, target=whole, reductions=tuple(reductions))

    def _by_parts(
        self, target: Target, parts: list[tuple[BoolArray, Target]], leads: Leads
    ) -> Integral:
        self.run.record("simplify", "Split into independent parts", f"{len(parts)} integrals")
        each = replace(self, target_mcse=self.target_mcse / math.sqrt(len(parts)))
        found = [
            (own, each.integrate(part, leads.projected(itemgetter((..., own)))))
            for own, part in parts
        ]
        product = Integral.product(target, found)
        problems = self._checker(target, None).below_the_prior(product.log, product.mcse)
        return replace(product, problems=(*product.problems, *problems))

    def _sampled(self, target: Target, leads: Leads) -> Integral:
        """Try plan after plan until an estimate passes its checks."""
        draws = leads.draws
        checker, goal = self._checker(target, draws), MARGIN * self.target_mcse
        hints = checker.witnesses[:: 1 + len(checker.witnesses) // _HINTS]
        if target.branch_starts:
            hints = np.r_[hints, starts := target.branch_starts(self.rng)]
            checker.suspects = (starts,) * target.has_steps
        routes = Routes(target, goal, self.rng, self.method in ("smc", "bridge"), leads, len(hints))
        choice = Choice(routes, hints, self.run)
        result = None
        with suppress(OutOfBudgetError):
            for plan in choice:
                checker.witnesses = np.r_[checker.witnesses, choice.rival_draws()]
                for result, news in self._checked(plan, choice, draws, checker):  # noqa: B007
                    choice.hints = np.r_[choice.hints, news]
                if (
                    result
                    and not choice.is_undecided
                    and (not result.problems or result.is_cut_short)
                ):
                    break
        if result is None and target.dim > MOST_COUPLED and self.run.has_budget(FIT_BUDGET):
            raise UnsupportedModelError(
                f"The model has {target.dim:,} parameters that interact with no sparse structure, "
                f"and the limit is {MOST_COUPLED:,}. Use a smaller basis, write a series in "
                "centred form, or integrate some of them out."
            )
        if result and result.problems and not self.run.has_budget(FIT_BUDGET):
            return replace(result, problems=(*result.problems, OUT_OF_BUDGET))
        return result or Integral.unfinished(target)

    def _checked(
        self, plan: Plan, choice: Choice, draws: FloatArray | None, checker: Checker
    ) -> Iterator[tuple[Integral, FloatArray]]:
        """A run that will be long, or that goes badly, is checked before it is carried on."""
        goal = plan.aim(choice.routes.goal)
        work = plan.cost / goal**2
        is_short = work < _SHORT_RUN or (not plan.tempered and plan.draws(goal) < _FEW_DRAWS)
        first = goal if is_short else max(goal, _PILOT_MCSE)
        found = self._estimate(plan, first, draws, patient=False, may_temper=not choice.has_routes)
        if not found.sample.exhausted and goal < found.mcse < np.inf:
            problems, news = checker.problems(found, goal)
            if problems or not found.is_heavy:
                yield Integral.of(found, problems), news
            if problems or choice.takes_back(found.measured):
                return
            with suppress(OutOfBudgetError):
                final = self._estimate(
                    found.carried_on(self.rng), goal, draws, patient=True, may_temper=True
                )
                # One that the budget cut shorter than the pilot replaces it only to contradict it.
                agrees = abs(final.log - found.log) < 3 * math.hypot(final.mcse, found.mcse)
                is_stub = final.sample.exhausted and final.mcse > found.mcse and not final.is_heavy
                found = found if is_stub and agrees else final
        problems, news = checker.problems(found, None)
        yield Integral.of(found, problems), news

    def _estimate(
        self, plan: Plan, goal: float, draws: FloatArray | None, *, patient: bool, may_temper: bool
    ) -> Estimate:
        with self.run.limited(_ESTIMATE_BUDGET):
            found = estimate(
                plan,
                self.method,
                goal,
                draws,
                self.rng,
                self.run,
                patient=patient,
                may_temper=may_temper,
            )
        action = f"{found.sample.log_weights.size:,} fresh draws, by {found.method}"
        self.run.record("estimate", action, f"{found.log:.4f} ± {found.mcse:.2g}")
        return found

    def _checker(self, target: Target, draws: FloatArray | None) -> Checker:
        witnesses = np.empty((0, target.dim)) if draws is None else draws.reshape(-1, target.dim)
        return Checker(target, witnesses, self.rng, self.run)
