"""The routes that need no structure: each takes posterior draws, and fits a proposal to them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.stats import skew

from ..arrays import BoolArray, FloatArray
from ..numerics.annealing import cautious_angle, quickest
from ..numerics.maps.linear import Linear
from ..numerics.mixture import Mixture
from ..numerics.mixture_fit import grown, refit
from ..numerics.points import effective_size
from .estimators.annealed import Annealed
from .estimators.moves import MIXTURE_DIMENSIONS, run_chains
from .estimators.smc import adaptive_smc
from .plan import EVEN, FAIR, USABLE, Plan
from .proposals.adaptive import adapt
from .proposals.population import FIRST_CHAINS, Population
from .refine import refined

_SMC_RUNS = 4
_THIN = 0.03  # the share of broad draws that have any density
_FEWEST_ROUNDS, _MOST_ROUNDS, _MOST_CHAINS = 3, 7, 512
_MOST_ELEMENTS = 10_000_000  # of the states that are kept, of which a fit makes several copies
_ROUND_SHARE = 0.2  # of the estimate's work, that one more round of chains may take
_LONGEST_ESTIMATE = 5e11  # work, about half of the default budget
_DEAR_ROUND = 3e9  # work, beyond which a third round must cost less than the estimate
_FIT_WORK = 70  # for each draw and pair of coordinates
_STRETCH, _TAIL_SHARE = 3.5, 0.06  # of the components that cover a long tail
_MOST_TAILS, _TAIL_WORK = 6, 1e5
_HELD_MASS = np.log(1e-4)


def by_transport(
    start: Plan,
    population: Population,
    news: FloatArray,
    goal: float,
    rng: Generator,
    skipped: int = 0,
) -> Iterator[tuple[Plan, Population]]:
    """Run twice as many chains, or as long, and refit their transport, while that is repaid."""
    target, cost, has_failed = start.whole, np.inf, bool(len(news))
    for round_ in range(skipped, _MOST_ROUNDS):
        chains = min(FIRST_CHAINS << round_, _MOST_CHAINS)
        least = 6 * max(FIRST_CHAINS, target.dim)
        states = max(min(least * 2**round_, _MOST_ELEMENTS // target.dim), least) // chains
        population = population.advanced(target, chains, states, news, rng)
        plan, news = _transported(start, population, has_failed, rng), news[:0]
        yield plan, population
        each = target.gradient_cost * target.work * (1 + 1.3 / population.angle)
        work = 2 * chains * states * (each + _FIT_WORK * target.dim * (100 + target.dim / 16))
        is_stalled, cost = plan.cost > 0.85 * cost, plan.cost
        allowed = _ROUND_SHARE * min(plan.work(goal), _LONGEST_ESTIMATE) / (2 if is_stalled else 1)
        is_dear = round_ and not plan.tempered and work > max(plan.work(goal), _DEAR_ROUND)
        if is_dear or (round_ + 1 >= _FEWEST_ROUNDS and work > allowed):
            break
    if plan.tempered and (path := plan.annealer):
        y = population.transport.lower(population.x[-1])
        angle = cautious_angle(path.target.gradient, y, path.angle, rng)
        path = replace(path, angle=angle).lengthened(path.angle / angle).tuned(y, rng)
        yield replace(plan, annealer=path, tempered=path), population


def _transported(start: Plan, population: Population, has_failed: bool, rng: Generator) -> Plan:
    """Plain draws through the transport, unless annealing is cheaper or a check has failed."""
    whole, transport = start.whole, population.transport
    target, unit = transport.applied(whole), Mixture.standard(whole.levels)
    core = unit.joined(_stretched(unit, population), _TAIL_SHARE)
    fit = adapt(target, core, replace(unit, factors=_STRETCH * unit.factors), rng, 1)
    y = transport.lower(population.x[-4:].reshape(-1, whole.dim))
    log_p = target.log_density(y)
    # The gap between the two sides' log weights is their variance, if they are normal.
    middle = _finite_median(fit.log_weights)
    gap = _finite_median(log_p - fit.proposal.log_density(y)) - middle
    moved = target
    if (quick := quickest(target.gradient, y)) != target.gradient:
        moved = replace(target, logp_and_grad=quick, gradient_cost=target.gradient_cost / 2)
    annealer = Annealed.across(gap, moved, population.angle)
    variance = max(fit.variance, fit.variance_at(y, log_p))
    log_integral = fit.log_integral if variance < FAIR else middle + gap / 2
    plain = Plan(whole, target, fit, variance, transport, annealer=annealer)
    optima = _rivals(start, transport.lift(y[:16])[0], log_integral, rng)
    plain = replace(
        plain, optima=optima, has_one_mode=start.has_one_mode, diagnostics=start.diagnostics
    )
    annealed = replace(plain, tempered=annealer, variance=np.expm1(Annealed.AIM))
    return plain if variance < EVEN and plain.cost < annealed.cost and not has_failed else annealed


def _finite_median(logs: FloatArray) -> float:
    """Draws on either side can fall outside a region, whose edge the chains feel only softly."""
    finite = logs[np.isfinite(logs)]
    return float(np.median(finite)) if len(finite) else -1e300


def _stretched(unit: Mixture, population: Population) -> Mixture:
    """Components that are wide along each of the most skewed coordinates, such as log scales."""
    x, last = np.concatenate(population.x), population.transport.maps[-1]
    assert isinstance(last, Linear)
    count = int(np.clip(_TAIL_WORK / x.shape[1] ** 2, 1, _MOST_TAILS))
    ways = last.factor[np.argsort(-np.abs(skew(x)))[:count]]
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    factors = unit.factors + (_STRETCH - 1) * ways[:, :, None] * ways[:, None]
    return replace(unit[np.zeros(len(ways), dtype=int)], factors=factors)


def _rivals(start: Plan, typical: FloatArray, log_integral: float, rng: Generator) -> FloatArray:
    """Points that the checks must find covered: the modes that hold mass, and the images of any
    symmetry. If the search could not count the modes, those that it found stand for them all."""
    x = typical[: None if start.layer else 0]
    if start.modes:
        x = np.r_[x, start.modes.means[bool(start.problems) | _hold_mass(start, log_integral)]]
    return start.layer.lift(start.layer.lower(x), rng)[0] if start.layer else x


def by_tempering(start: Plan, hints: FloatArray, goal: float, rng: Generator) -> Iterator[Plan]:
    """Refit to the particles of a tempering run, and again from that fit while it is poor."""
    plan, target, broad, draws = start, start.target, start.fit.broad, None
    is_small = target.dim <= MIXTURE_DIMENSIONS
    is_near = not is_small and effective_size(start.fit.log_weights) > 10
    # Particles that descend from a handful, as in a thin region, would not spread over it.
    trial = broad.draw(rng.random((target.affordable(1e7, 32, 256), broad.width)), rng)[0]
    is_thin = np.isfinite(target.log_density(trial)).mean() < _THIN
    is_near |= bool(is_thin and np.isfinite(start.fit.log_weights).mean() > _THIN)
    references = [start.fit.proposal] if is_near else [broad, start.fit.proposal]
    for _ in range(_SMC_RUNS):
        yield from [plan] * (plan.variance < FAIR)  # in case the budget ends
        reference = references.pop(0) if references else plan.fit.proposal
        if (path := adaptive_smc(target, reference, rng)) is None:
            continue
        hints = hints if draws is None else np.r_[hints, draws]
        draws, core = run_chains(path.kernels[-1], path.particles, 6, rng).x, path.kernels[-1].local
        lost, even = _lost_modes(core, start, path.log_integral), np.zeros(len(draws))
        for _ in range(3 if is_small else 1):
            seeds = draws[rng.choice(len(draws), 3 * is_small)]
            core = refit(grown(core, even, seeds), draws, even, rng)
        core = core.joined(lost, 0.3) if lost else core
        fit = adapt(target, core, broad, rng, 12 if is_small else 2)
        plan, references = replace(start, fit=fit, variance=fit.variance), []
        if plan.variance < (USABLE if is_small else EVEN) or (
            sum(path.lengths) < 4 and reference is not broad
        ):
            break
    yield from refined(plan, hints, goal, rng, draws)


def _hold_mass(start: Plan, log_integral: float) -> BoolArray:
    """The modes to which Laplace's approximation gives more than a trace of the integral."""
    modes = start.modes
    assert modes is not None
    log_p = start.target.log_density(modes.means) - log_integral
    return log_p - modes.log_density(modes.means) + modes.log_weights > _HELD_MASS


def _lost_modes(core: Mixture, start: Plan, log_integral: float) -> Mixture | None:
    """Tempering can lose a narrow mode that an optimiser found. These are any that hold mass."""
    if (old := start.modes) is None:
        return None
    log_weights = start.target.log_density(old.means) - log_integral - core.log_density(old.means)
    lost = (log_weights > 2 + len(core.real) / 4) & _hold_mass(start, log_integral)
    return old[lost] if lost.any() else None
