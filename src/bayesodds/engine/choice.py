"""The one place where routes are chosen, by the cost that each one's pilot measures."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ..arrays import FloatArray
from ..numerics.points import resample
from .estimators.annealed import Annealed
from .estimators.importance import draw_work
from .plan import EVEN, FAIR, USABLE, Plan
from .routes import Route, Routes
from .run import OutOfBudgetError, Run

FIT_BUDGET = 0.65  # the share of the budget by which fitting must end
_QUICK = 1e10  # work, a few seconds: no other route is tried for an even plan that takes less
_RIVAL_WORK = 1e9
_REFITS = 2  # after failed checks, before the next route is tried; and as many again of the last


@dataclass(eq=False)
class Choice:
    """Yields the best plan, and on demand the next best. ``hints`` are points that may hold mass.

    Another route is fitted only if that costs under half as much as an estimate from the best
    plan so far.
    """

    routes: Routes
    hints: FloatArray
    run: Run
    _fitted: list[tuple[Route, Plan]] = field(default_factory=list)
    _next: Route | None = None
    _returned: Plan | None = None

    def __iter__(self) -> Iterator[Plan]:
        routes, refits = iter(self.routes), 0
        self._next = next(routes, None)
        while self._next or self._fitted:
            best = min(self._fitted, key=lambda pair: pair[1].cost, default=None)
            if self._next and not (best and self._suffices(best[1], self._next)):
                self._next = next(routes, None) if self._fit(self._next) else None
                continue
            assert best is not None
            self._fitted.remove(best)
            (route, plan), known, self._returned = best, len(self.hints), None
            yield plan
            if self._returned:
                self._fitted.append((route, self._returned))
            elif route.learns and len(self.hints) > known:
                refits += 1
                if refits <= _REFITS * (1 if self._next else 2):
                    self._fit(route)

    def takes_back(self, plan: Plan) -> bool:
        """Whether a plan that has proved worse than its pilot should wait for another route."""
        if self._next and not self._suffices(plan, self._next):
            self._returned = plan
        return self._returned is not None

    @property
    def is_undecided(self) -> bool:
        return self._returned is not None

    @property
    def has_routes(self) -> bool:
        return self._next is not None

    def rival_draws(self) -> FloatArray:
        """Posterior draws from the sound plans that were passed over, to test the chosen one."""
        draws, rng = [self.hints[:0]], self.routes.rng
        for _, plan in self._fitted:
            if plan.total_variance < USABLE and not plan.tempered:
                proposal = plan.proposal
                count = int(np.clip(_RIVAL_WORK / draw_work(plan.whole, proposal), 4, 256))
                x, log_q = proposal.draw(rng.random((1, count, proposal.width)), rng)
                log_weights = np.nan_to_num(plan.whole.log_density(x) - log_q, nan=-np.inf)
                draws.append(x[np.unique(resample(log_weights, count // 4, rng))])
        return np.concatenate(draws)

    def _suffices(self, plan: Plan, rival: Route) -> bool:
        """Uneven weights count for more than they cost, since their pilot may have missed worse."""
        doubt = max(plan.variance, 1) ** 3
        allowed = max(2 * rival.trial, _QUICK * (plan.variance < EVEN))
        return plan.variance < FAIR and doubt * plan.work(self.routes.goal) < allowed

    def _fit(self, route: Route) -> bool:
        """Keep the last plan that a route reaches, and say whether there is budget for more."""
        plans, finished = list[Plan](), False
        self.run.report("fitting", None)
        with suppress(OutOfBudgetError), self.run.limited(FIT_BUDGET):
            plans.extend(route.plans(self.hints))
            finished = True
        for plan in plans[-1:]:
            self._fitted.append((route, plan))
            verb = "are planned to have" if isinstance(plan.tempered, Annealed) else "have"
            outcome = f"the weights {verb} relative variance {plan.total_variance:.2g}"
            self.run.record("fit", plan.action, outcome)
        return finished
