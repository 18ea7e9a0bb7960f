"""Run every check of an estimate, and keep what they find for the next fit."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray
from ...model.target import Target
from ..estimate import Estimate
from ..estimators.importance import draw_work
from ..proposals.relabelling import exchangeable_labels
from ..run import Run
from .bounds import PriorEstimate
from .chains import Coverage, coverage, coverage_by_redraws

_WORK = 3e7  # that a check may always take
_SHARE, _MOST_WORK = 0.15, 2e10  # and this share of the estimate's, up to several seconds
_RELABELLED = 8
_CONVERGED = 50  # effective draws from the prior that stand for the posterior

_NO_MASS = (
    "No point was found at which the density is above zero. Check that the data are possible "
    "under the model, and that its constraints can be met."
)
_MISSING = (
    "so the estimate misses some mass. Pass draws from pm.sample as idata, or narrow the priors."
)


@dataclass(eq=False)
class Checker:
    """``witnesses`` are points that other routes have found to hold mass, and ``suspects`` those
    that a fit is likeliest to miss: on a plateau, or turned up by a failed check."""

    target: Target
    witnesses: FloatArray
    rng: Generator
    run: Run
    suspects: tuple[FloatArray, ...] = ()
    _bound: PriorEstimate | None = None
    _runs: dict[str, Coverage] = field(default_factory=dict)

    def problems(self, found: Estimate, goal: float | None) -> tuple[list[str], FloatArray]:
        """Every failed check, and the points that it turned up.

        A pilot is judged as the estimate that would reach ``goal``.
        """
        sample, plan, size = found.sample, found.plan, found.sample.log_weights.size
        self.run.report("checking", None)
        spent = size / plan.proposal.copies * draw_work(self.target, plan.proposal)
        work = _WORK + min(_SHARE * spent, _MOST_WORK / (10 if sample.exhausted else 1))
        problems, news = self.below_the_prior(found.log, found.mcse, work / 2), self.witnesses[:0]
        if self._bound and (problems or self._bound.effective > _CONVERGED):
            self.witnesses = np.r_[self.witnesses, self._bound.points]
            news = self._bound.points if problems else news
        if found.log == -np.inf:
            return [_NO_MASS], news

        planned = size * (1 if goal is None else min(found.mcse / goal, 10) ** 2)
        if not any(each.found is found for each in self._runs.values()):
            self._runs = self._chains(found, work)
        missed = []
        for action, each in self._runs.items():
            uncovered, passed = each.judged(planned)
            self._record(
                action, passed, f"{len(uncovered)} of {each.states} states are not covered"
            )
            missed += [uncovered] * (not passed)
        if missed:
            self.suspects, news = (*self.suspects, *missed), np.r_[news, *missed]
            problems.append(f"Markov chains reached places that the proposal does not, {_MISSING}")
        if goal is None:
            self._record(
                "Fitted the tail of the weights",
                not found.is_heavy,
                f"Pareto k = {sample.pareto_k:.2f}",
            )
            problems += [
                f"A few draws dominate the estimate (Pareto k = {sample.pareto_k:.2f}). Try "
                "method='smc', a larger budget, or tighter priors on scales."
            ] * found.is_heavy
        return [*plan.problems, *problems], news

    def _chains(self, found: Estimate, work: float) -> dict[str, Coverage]:
        optima = found.plan.optima
        urgent = [self.witnesses[:0], *self.suspects, *([] if optima is None else [optima])]
        # Every relabelling of a draw is a draw too, whether or not the fit knows of the symmetry.
        typical = found.sample.points(_RELABELLED, self.rng)
        if labels := exchangeable_labels(self.target, typical, self.rng):
            urgent.append(labels.shuffled(typical, self.rng))
        starts = _interleaved(np.concatenate(urgent), self.witnesses, self.rng)
        runs = {"Gibbs chains from the draws": coverage(found, starts, work, self.rng)}
        if self.target.has_funnels:
            action = "Redrew effects from their prior at other scales"
            runs[action] = coverage_by_redraws(found, work, self.rng)
        return runs

    def below_the_prior(self, log: float, mcse: float, work: float = _WORK) -> list[str]:
        """A problem if plain Monte Carlo refutes this log integral."""
        if self.target.prior is None or self.target.prior.is_target:
            return []
        self._bound = bound = self._bound or PriorEstimate.of(self.target.prior, work, self.rng)
        failed = bound.refutes(log, mcse)
        action = f"{bound.draws:,} forward draws from the prior"
        self._record(action, not failed, f"the lower bound is {bound.lower_bound:.2f}")
        return [f"Plain Monte Carlo from the prior gives a higher value, {_MISSING}"] * failed

    def _record(self, action: str, passed: bool, detail: str) -> None:
        self.run.record("check", action, f"{'passed' if passed else 'failed'}: {detail}")


def _interleaved(first: FloatArray, second: FloatArray, rng: Generator) -> FloatArray:
    """Shuffled but by turns, so that thousands of one cannot crowd out a few of the other."""
    turns = np.r_[rng.permutation(len(first)), rng.permutation(len(second))]
    return np.r_[first, second][np.argsort(turns, kind="stable")]
