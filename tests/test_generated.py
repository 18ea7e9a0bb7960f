"""Generated models have the truths that they claim, and bayesodds finds those truths."""

from contextlib import suppress
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pymc as pm
import pytest
from scipy import integrate as scipy_integrate
from scipy import special, stats

from analysis.generated import KINDS, effects, generate, kind_of, linear, priors, scoring, terms
from analysis.generated.quadrature import integrate
from analysis.generated.responses import response

BATCHES, BATCH_SIZE = 4, 15
FALSE_ALARM = 1e-4  # of each pooled check on a batch, for an engine that meets its targets


def seeds_of(kind, number):
    return list(islice((seed for seed in count() if kind_of(seed) == kind), number))


def prior_monte_carlo(model, draws, random_seed):
    """The log of the likelihood's mean over prior draws, and its standard error."""
    observed = [(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs]
    total = sum(pm.logp(rv, data, warn_rvs=False).sum() for rv, data in observed)
    draw = pm.compile([], total, random_seed=random_seed)
    logs = np.full(draws, -np.inf)
    for i in range(draws):
        with suppress(ZeroDivisionError):  # this, or NaN, when a vague scale overflows
            logs[i] = np.fmax(draw(), -np.inf)
    weights = special.softmax(logs)
    return special.logsumexp(logs) - np.log(draws), np.sqrt(weights @ weights - 1 / draws)


@pytest.mark.parametrize("seed", [seed for kind in KINDS for seed in seeds_of(kind, 2)])
def test_truth_against_prior_draws_from_the_model(seed):
    case = generate(seed, small=True)
    found, error = prior_monte_carlo(case.build(), 30_000, seed)
    if error > 0.05:  # a vague prior seldom draws near the data
        found, error = prior_monte_carlo(case.build(), 150_000, seed)
    assert error < 0.1
    assert found == pytest.approx(case.log_z, abs=4 * error), case.description


def test_a_seed_fixes_the_problem_whatever_the_form():
    for seed in range(40):
        first, again, other = generate(seed), generate(seed), generate(seed, form=1)
        assert first.description == again.description
        assert first.log_z == again.log_z == other.log_z
        assert first.uncertainty < 1e-5
        assert first.build().observed_RVs


def test_priors_integrate_to_one():
    rng = np.random.default_rng(0)
    for _ in range(100):
        location = priors.location(rng, ["Normal", "Laplace", "StudentT", "spike"], False)
        for prior in (priors.scale(rng, 0.5), priors.proportion(rng), location):
            log_mass, error = integrate(np.zeros_like, prior)
            assert abs(log_mass) <= error, prior.text


@pytest.mark.parametrize(("a", "power"), [(0.001, 1), (0.01, 2), (0.001, -2)])
@pytest.mark.parametrize("vague", [0, 1], ids=["effects", "noise"])
def test_vague_scale_against_the_dense_gaussian(a, power, vague):
    """The second route integrates by parts, so it needs only the prior's distribution function."""
    y, design = np.array([1.2, -0.3, 2.9, 0.8, 1.9, -0.9]), np.eye(6)
    scales = [priors.known(0.8)] * 2
    scales[vague] = priors._gamma(a, a, power)
    weight = np.linspace(0.5, 2, 6)
    found, error = linear._evidence(
        y, weight, 3.0, [terms.groups("group", np.arange(6), 6)], scales, None
    )
    edges, step = np.linspace(-14, 9, 46_001, retstep=True)
    sds = [0.8, 0.8]
    sds[vague] = np.exp(edges)[:, None, None]
    cov = 9 + sds[0] ** 2 * design + sds[1] ** 2 * np.diag(weight**2)
    distance = np.linalg.solve(cov, y) @ y
    likelihood = np.exp(-(np.linalg.slogdet(2 * np.pi * cov)[1] + distance) / 2)
    variable, prior = np.exp(power * (edges[1:] - step / 2)), stats.gamma(a, scale=1 / a)
    below = prior.cdf(variable) if power > 0 else prior.sf(variable)
    assert found == pytest.approx(np.log(-np.diff(likelihood) @ below), abs=error + 1e-7)


def test_a_vague_scale_is_followed_until_even_a_spike_is_wide():
    prior, u = priors._gamma(0.001, 0.001, -2), np.linspace(-10, 90, 20_001)

    def log_likelihood(sd):
        return stats.norm.logpdf(3, 0, np.hypot(1, 1e-6 * sd))

    found, error = integrate(log_likelihood, prior)
    joint = np.exp(log_likelihood(np.exp(u)) + prior.log_density(u))
    assert found == pytest.approx(np.log(scipy_integrate.simpson(joint, x=u)), abs=error + 1e-7)


@pytest.mark.parametrize("family", ["Binomial", "Poisson", "StudentT", "Normal"])
@pytest.mark.parametrize(
    ("prior", "density"),
    [("Normal", stats.norm), ("Laplace", stats.laplace), ("StudentT", stats.t(7))],
)
def test_fixed_inner_rules_against_simpson(family, prior, density):
    data = response(np.random.default_rng(1), family, np.array([-5, -1, 0, 0.5, 1, 2]), False)
    taus, mu = np.array([1e-7, 0.03, 0.1, 1, 30]), 0.3
    found = effects._likelihood(data, 6, prior, 7, 0)(np.array([mu]), taus, np.ones(1)).ravel()
    for tau, value in zip(taus, found, strict=True):
        ladder = np.r_[1e-2, 0.1, 0.5, 1, 2, 4, 10, 30, 300, 1e4]
        edges = np.unique(np.clip(np.r_[0, ladder, ladder / tau], 0, 1e4))
        edges = np.r_[-edges[:0:-1], edges]
        z = np.linspace(edges[:-1], edges[1:], 801)
        with np.errstate(over="ignore"):
            logs = data.log_density(mu + tau * z[..., None]) + density.logpdf(z)[..., None]
        means = scipy_integrate.simpson(np.exp(logs), x=z[..., None], axis=0).sum(axis=0)
        assert value == pytest.approx(np.log(means).sum(), abs=effects.INNER_ERROR), tau


HONEST = [
    scoring.Outcome(0, "toy", "", -3.0, 1e-7, 1.0, 0.004 * z, 0.004, True)
    for z in stats.norm.ppf(np.linspace(0.005, 0.995, 100))
]


@pytest.mark.parametrize(
    ("outcomes", "missed"),
    [
        ([*HONEST, replace(HONEST[0], error=1e-6, mcse=0.0)], []),
        ([*HONEST, replace(HONEST[0], error=2e-6, mcse=0.0)], ["Every"]),
        ([*HONEST, replace(HONEST[0], error=0.021)], ["No"]),
        ([*HONEST, replace(HONEST[0], error=np.nan)], ["No"]),
        ([*HONEST, *[replace(HONEST[0], reliable=False)] * 2], ["99%"]),
        ([replace(each, mcse=0.003) for each in HONEST], ["93"]),
        ([replace(each, mcse=0.006) for each in HONEST], ["93"]),
    ],
)
def test_each_target_can_be_missed(outcomes, missed):
    rows = scoring.targets(outcomes)
    assert [row["target"].split()[0] for row in rows if not row["met"]] == missed


@pytest.mark.parametrize("batch", range(BATCHES))
def test_engine_on_a_batch_of_generated_models(batch):
    seeds = range(batch * BATCH_SIZE, (batch + 1) * BATCH_SIZE)
    outcomes = [scoring.run(seed, max_seconds=None) for seed in seeds]
    report = "\n".join(map(str, outcomes))
    reliable = [each for each in outcomes if each.reliable]
    sampled = [each for each in reliable if each.mcse != 0]

    assert not any(np.isnan(each.error) for each in outcomes), report
    assert len(outcomes) - len(reliable) <= stats.binom.isf(FALSE_ALARM, BATCH_SIZE, 0.01), report
    assert all(each.z <= 5 and each.mcse <= 0.01 for each in reliable), report
    if sampled:
        signed = np.array([np.copysign(each.z, each.error) for each in sampled])
        # The target of 93% within 2 mcse allows errors with an sd of 1.1 mcse.
        assert signed @ signed <= 1.1**2 * stats.chi2.isf(FALSE_ALARM, len(signed)), report
        assert abs(signed.sum()) <= 1.1 * stats.norm.isf(FALSE_ALARM / 2) * len(signed) ** 0.5, (
            report
        )
