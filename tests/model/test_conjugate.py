"""Conjugate variables against the textbook marginals, however their children read them."""

import mpmath
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesodds as bo
from bayesodds.model.conjugate import Rates, Shares, integrate_conjugate
from tests.engine import problems
from tests.models.helpers import evidence, model_of, source_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

Y, N = np.array([0, 3, 1, 7, 2]), np.array([4, 5, 1, 9, 6])
TIME = np.array([0.5, 2, 1, 4, 0.1])
TABLE, ALPHA = np.array([[3, 0, 1], [0, 0, 5]]), np.array([0.05, 1, 2])
ORDER = np.array([3, 0, 4, 1, 2])


def log_beta(a):
    return special.gammaln(a).sum() - special.gammaln(np.sum(a))


def split_rows():
    rate = pm.Gamma("rate", 2, 3, shape=5)
    for i, rows in enumerate(np.split(ORDER, [2])):
        pm.Poisson(f"y{i}", (rate * TIME)[rows], observed=Y[rows])


def stack_with_a_known_rate():
    rates = pt.stack([pm.Gamma("a", 2, 3), 4.0, pm.Exponential("b", 3)])
    pm.Poisson("y", rates, observed=Y[:3])


def complement():
    p = pm.Beta("p", 2, 3)
    pm.Binomial("y", N, pt.switch(Y > 1, p, 1 - p), observed=Y)


def two_categories():
    p = pm.Beta("p", 2, 3)
    pm.Categorical("y", pt.stack([1 - p, p]), observed=[0, 1, 1, 1])


HITS = Y[Y > 1].sum() + (N - Y)[Y <= 1].sum()
CASES = {
    "split rows": (split_rows, stats.nbinom.logpmf(Y, 2, 3 / (3 + TIME)).sum()),
    "a known rate": (
        stack_with_a_known_rate,
        stats.nbinom.logpmf(Y[[0, 2]], [2, 1], 0.75).sum() + stats.poisson.logpmf(Y[1], 4),
    ),
    "no exposure": (
        lambda: pm.Poisson("y", pm.Gamma("rate", 2, 3, shape=5) * Y, observed=Y),
        stats.nbinom.logpmf(Y, 2, 3 / (3 + Y)).sum(),
    ),
    "vague rates": (
        lambda: pm.Poisson("y", pm.Gamma("rate", 0.01, 0.01, shape=4), observed=Y[1:]),
        stats.nbinom.logpmf(Y[1:], 0.01, 0.01 / 1.01).sum(),
    ),
    "waiting times": (
        lambda: pm.Exponential("y", pm.Gamma("rate", 2, 3, shape=5) / 10, observed=TIME),
        stats.lomax.logpdf(TIME, 2, scale=30).sum(),
    ),
    "vague proportions": (
        lambda: pm.Binomial("y", N, pm.Beta("p", 0.02, 0.03, shape=5), observed=Y),
        stats.betabinom.logpmf(Y, N, 0.02, 0.03).sum(),
    ),
    "a complement": (
        complement,
        np.log(special.comb(N, Y)).sum() + log_beta([2 + HITS, 3 + N.sum() - HITS]) + np.log(12),
    ),
    "two categories": (two_categories, log_beta([5, 4]) - log_beta([2, 3])),
    "categories": (
        lambda: pm.Categorical("y", pm.Dirichlet("p", ALPHA), observed=[0, 2, 2]),
        log_beta(ALPHA + np.array([1, 0, 2])) - log_beta(ALPHA),
    ),
    "a table": (
        lambda: pm.Multinomial("y", [4, 5], pm.Dirichlet("p", ALPHA, size=2), observed=TABLE),
        stats.dirichlet_multinomial.logpmf(TABLE, ALPHA, [4, 5]).sum(),
    ),
}


def reduced(build):
    return integrate_conjugate(source_of(model_of(build)).describe().target)


@pytest.mark.parametrize("name", CASES)
def test_the_integral_is_the_marginal_and_so_is_each_draws_density_ratio(name):
    build, truth = CASES[name]
    reduction = reduced(build)
    assert reduction.target.log_density(np.empty((1, 0))) == pytest.approx(truth, abs=1e-9)
    _, ratios = reduction.restore(np.empty((50, 0)), np.random.default_rng(0))
    assert np.nanmedian(np.abs(ratios - truth)) < 1e-6


def read_twice():
    rate = pm.Gamma("rate", 2, 3, shape=5)
    pm.Poisson("y", rate, observed=Y)
    pm.Normal("z", rate, observed=TIME)


NOT_CONJUGATE = {
    "another child": read_twice,
    "a sum": lambda: pm.Poisson("y", pm.Gamma("rate", 2, 3, shape=5) + 1, observed=Y),
    "a square": lambda: pm.Poisson("y", (r := pm.Gamma("rate", 2, 3, shape=5)) * r, observed=Y),
    "a reciprocal": lambda: pm.Poisson("y", 1 / pm.Gamma("rate", 2, 3, shape=5), observed=Y),
    "a condition": lambda: pm.Poisson(
        "y", pt.switch((r := pm.Gamma("rate", 2, 3, shape=5)) > 1, r, 1.0), observed=Y
    ),
    "a scaled share": lambda: pm.Binomial("y", N, pm.Beta("p", 2, 3, shape=5) / 2, observed=Y),
    "one share": lambda: pm.Binomial("y", N, pm.Dirichlet("p", ALPHA)[0], observed=Y),
    "an order": lambda: pm.Poisson(
        "y",
        pm.Gamma("rate", 2, 3, shape=5, transform=pm.distributions.transforms.ordered),
        observed=Y,
    ),
}


@pytest.mark.parametrize("name", NOT_CONJUGATE)
def test_any_other_use_leaves_a_variable_to_be_sampled(name):
    assert reduced(NOT_CONJUGATE[name]) is None


@pytest.mark.parametrize(
    "rates",
    [
        lambda other: other * pm.Gamma("rate", 2, 3, shape=5),
        lambda other: pm.Exponential("rate", other, shape=5),
    ],
    ids=["a product", "a parent"],
)
def test_of_two_variables_that_are_each_conjugate_the_larger_is_taken(rates):
    target = reduced(lambda: pm.Poisson("y", rates(pm.Gamma("other", 2, 2)), observed=Y)).target
    assert [block.shape for block in target.blocks] == [()]


def test_totals_that_the_data_fix_are_found_once():
    def work(rows):
        y, group = np.random.default_rng(0).integers([[2], [5]], size=(2, rows))
        return reduced(
            lambda: pm.Bernoulli(
                "y", pm.Beta("p", pm.LogNormal("a"), 2, shape=5)[group], observed=y
            )
        ).target.work

    assert work(50_000) == work(2000)


@pytest.mark.parametrize("size", [1e-200, 1e-3, 1.0, 1e7, 1e200])
def test_the_ratios_keep_their_digits_at_any_concentration(size):
    one = np.ones((1, 1))
    rates = Rates(size * one, 2 / size * one, 7 * one, 3 * one, False)
    shares = Shares(size * np.array([[[1.0, 3.0]]]), np.array([[[2.0, 5.0]]]), True, False)
    with mpmath.workdps(500):
        a = mpmath.mpf(size)
        gamma = mpmath.log(mpmath.rf(a, 7) * (a / 2) ** a / (a / 2 + 3) ** (a + 7))
        beta = mpmath.log(mpmath.rf(a, 2) * mpmath.rf(3 * a, 5) / mpmath.rf(4 * a, 7))
    log_rate = rates.reference.item()
    assert rates.log_ratios + 7 * log_rate - 3 * np.exp(log_rate) == pytest.approx(float(gamma))
    assert shares.log_ratios - 7 * np.log(2) == pytest.approx(float(beta))


def test_the_draws_follow_the_exact_posteriors():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 0.5, 3, shape=5), observed=Y)
        pm.Binomial("z", N, pm.Beta("p", 2, 3, shape=5), observed=Y)
        pm.Multinomial("t", [4, 5], pm.Dirichlet("w", ALPHA, size=2), observed=TABLE)
    found = evidence(model)
    assert found.method == "exact"
    totals = ALPHA.sum() + TABLE.sum(axis=1, keepdims=True)
    posteriors = {
        "rate": stats.gamma(0.5 + Y, scale=1 / 4),
        "p": stats.beta(2 + Y, 3 + N - Y),
        "w": stats.beta(ALPHA + TABLE, totals - ALPHA - TABLE),
    }
    for name, posterior in posteriors.items():
        uniforms = posterior.cdf(np.concatenate(found.idata.posterior[name].to_numpy()))
        assert stats.kstest(uniforms, "uniform").pvalue.min() > 1e-5, name


@pytest.mark.parametrize("statement", ["beta > 0.7", "beta == 1", "rate[0] > 3"])
def test_a_hypothesis_about_a_conjugate_hierarchy(statement):
    model, whole = problems.conjugate_rates()
    y = model.rvs_to_values[model["y"]].data

    def likelihood(u):
        return stats.nbinom.logpmf(y, 2, special.expit(u)).sum()

    def mass(function, low=-6):
        return problems.log_quadrature(lambda u: stats.norm.logpdf(u) + function(u), low, 6)

    def above(u, events=0, time=0):
        return stats.gamma.logsf(3, 2 + events, scale=1 / (np.exp(u) + time))

    if statement == "beta == 1":
        truth = likelihood(0.0) - whole
    elif statement == "beta > 0.7":
        logs = mass(likelihood, np.log(0.7)) - whole, stats.norm.logsf(np.log(0.7))
    else:
        logs = mass(lambda u: likelihood(u) + above(u, y[0], 1)) - whole, mass(above)
    if statement != "beta == 1":
        truth = special.logit(np.exp(logs)) @ [1, -1]
    result = bo.hypothesis({"it": statement}, model=model, random_seed=1, cores=1)
    factor = result.bayes_factor("it", over="otherwise")
    assert abs(factor.log - truth) <= 4 * factor.mcse + 1e-6 <= 0.06
