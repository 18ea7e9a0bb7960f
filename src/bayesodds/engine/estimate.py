"""Estimate an integral on fresh draws from a plan, by the method that was asked for."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from ..arrays import FloatArray, log_sum_exp
from ..numerics.points import effective_size, relative_variance
from .estimators.annealed import Annealed
from .estimators.bridge import Bridge
from .estimators.importance import FEWEST_REPLICATES, REPLICATES, Sample, mean_weight, sample_until
from .estimators.moves import Kernel
from .plan import Plan
from .run import OutOfBudgetError, Run

METHODS = ("auto", "importance", "bridge", "smc")

_ATTEMPTS = 3
_BRIDGE_PILOT = 0.02  # the error of the importance estimate that a bridge is held against


@dataclass(frozen=True, eq=False)
class Estimate:
    """``method`` is what ran, and ``sample`` is from ``plan``."""

    log: float
    mcse: float
    method: str
    plan: Plan
    sample: Sample
    notes: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def measured(self) -> Plan:
        """The plan, with this sample's variance if that is far higher or its own was a guess."""
        plan, logs = self.plan, self.sample.log_weights
        seen = relative_variance(log_sum_exp(logs.reshape(-1, plan.proposal.copies)))
        is_news = isinstance(plan.tempered, Annealed) or seen > 2 * plan.total_variance + 1
        return replace(plan, variance=seen) if is_news else plan

    def carried_on(self, rng: Generator) -> Plan:
        """For a longer run: refitted to this sample, if that was far worse than its pilot."""
        plan = self.measured
        return (
            plan
            if plan.tempered or plan is self.plan
            else self.plan.improved(self.sample, False, rng)
        )

    @property
    def is_heavy(self) -> bool:
        """A heavy tail matters if the weights are uneven, or if one can move the estimate."""
        sample = self.sample
        uneven = relative_variance(sample.log_weights.ravel()) > 10
        return (
            bool(uneven or sample.largest_weight > max(self.mcse / 2, 0.002))
            and sample.pareto_k > 0.7
        )


def estimate(
    plan: Plan,
    method: str,
    goal: float,
    draws: FloatArray | None,
    rng: Generator,
    run: Run,
    *,
    patient: bool,
    may_temper: bool,
) -> Estimate:
    """Raises ``OutOfBudgetError`` if not even a few replicates could be drawn.

    ``draws`` are thought to follow the target, and have shape (chain, draw, coordinate). Unless
    ``patient``, it stops short of the goal if the weights are far worse than the plan expects.
    """
    if method == "smc" and not plan.tempered:
        plan = plan.with_tempering(rng, least=4)
    elif method in ("importance", "bridge") and plan.tempered:
        plan = replace(plan, tempered=None, variance=plan.fit.variance)
    plan = plan.lengthened(goal)
    if method != "bridge":
        return _sampled(plan, goal, may_temper and method != "importance", patient, rng, run)
    pilot = _sampled(plan, max(goal, _BRIDGE_PILOT), False, True, rng, run)
    return _bridged(pilot, draws, goal, rng, run) if np.isfinite(pilot.log) else pilot


def _sampled(
    plan: Plan, goal: float, may_temper: bool, patient: bool, rng: Generator, run: Run
) -> Estimate:
    """Sample until the goal is met. A sample with bad weights trains the next and is dropped."""
    best = None
    with suppress(OutOfBudgetError):
        for attempt in range(_ATTEMPTS):
            run.report("estimating", 0.0)
            last = attempt == _ATTEMPTS - 1
            worst = np.inf if last and patient else 2 * plan.total_variance + 1
            sample = _sample_once(plan, goal, worst, rng, run)
            if len(sample.log_weights) < FEWEST_REPLICATES:
                break
            method = "smc" if plan.tempered else "importance"
            found = Estimate(*mean_weight(sample.log_weights), method, plan, sample)
            if best is None or found.mcse < best.mcse or not sample.exhausted:
                best = found
            if (
                last
                or sample.exhausted
                or found.log == -np.inf
                or (found.mcse <= goal and not found.is_heavy)
            ):
                break
            plan = plan.improved(sample, may_temper, rng)
    if best is None:
        raise OutOfBudgetError
    return best


def _sample_once(plan: Plan, goal: float, worst: float, rng: Generator, run: Run) -> Sample:
    """Before a long run, measure with a short one how much Sobol points gain here."""
    target, proposal = plan.whole, plan.proposal
    small, shape = plan.replicates(np.inf, run), plan.replicates(goal, run)
    if shape.size >= 8 * small.size and plan.target.dim <= 4 and not plan.tempered:
        probe = sample_until(target, proposal, small, np.inf, rng, run)
        if probe.exhausted or (mcse := mean_weight(probe.log_weights)[1]) <= goal / 2:
            return probe
        draws = REPLICATES * small.size * (2 * mcse / goal) ** 1.5
        shape = min(shape, shape.holding(draws, target, proposal), key=lambda each: each.size)
    worst = proposal.copies * worst + proposal.copies - 1
    return sample_until(target, proposal, shape, goal, rng, run, worst_variance=worst)


def _bridged(
    pilot: Estimate, draws: FloatArray | None, goal: float, rng: Generator, run: Run
) -> Estimate:
    """Bridge to the user's draws if they agree with the proposal's own, and else to fresh ones."""
    plan, found, notes = pilot.plan, pilot, list[str]()
    target, proposal, shape = plan.whole, plan.proposal, plan.replicates(goal, run)
    with suppress(OutOfBudgetError):
        for source in ["fresh draws"] if draws is None else ["idata", "fresh draws"]:
            chains = draws if draws is not None and source == "idata" else _fresh(pilot, rng)
            x = chains.reshape(-1, target.dim)
            bridge = Bridge(
                (target.log_density(x) - proposal.log_density(x)).reshape(len(chains), -1)
            )
            sample = sample_until(target, proposal, shape, goal, rng, run, bridge)
            if len(sample.log_weights) < FEWEST_REPLICATES:
                break
            log, mcse = bridge(sample.log_weights)
            checks = (mean_weight(each.log_weights) for each in (pilot.sample, sample))
            other, other_mcse = min(checks, key=lambda check: check[1])
            if source != "idata" or abs(log - other) <= 2.5 * np.hypot(mcse, other_mcse):
                return Estimate(
                    log, mcse, "bridge", plan, sample, tuple(notes), {"bridged_to": source}
                )
            notes.append(
                f"A bridge to the draws in idata was {log - other:+.2g} from importance sampling, "
                "so they were set aside. Check that the chains have converged and found every mode."
            )
    return replace(found, notes=tuple(notes))


def _fresh(pilot: Estimate, rng: Generator) -> FloatArray:
    """Resampled draws, moved apart by a Markov kernel, as four chains."""
    plan, size = pilot.plan, int(np.clip(effective_size(pilot.sample.x_log_weights) / 8, 16, 1000))
    x = pilot.sample.points(4 * size, rng)
    if plan.layer is None:
        kernel = Kernel(plan.target, plan.fit.proposal, plan.fit.core)
        x = kernel.move(kernel.evaluate(x), rng)[0].x
    return x.reshape(4, size, -1)
