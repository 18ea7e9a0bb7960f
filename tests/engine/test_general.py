"""Models with no structure for a conditional proposal, and the checks that guard them."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesodds as bo
from bayesodds.engine import routes
from bayesodds.engine.integrate import integrate
from bayesodds.engine.proposals.relabelling import exchangeable_labels
from bayesodds.engine.proposals.transport import Transport
from bayesodds.engine.run import OutOfBudgetError, Run
from bayesodds.model.target import Target
from bayesodds.sources.pymc.describe import Source
from tests.engine import problems, switches
from tests.models.helpers import assert_right, evidence, source_of

Y = np.random.default_rng(0).normal(0, 1.1, 14)


def centred_funnel():
    """Weak data leave much of the mass in the neck."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effects", 0, pm.HalfNormal("scale"), shape=len(Y)), 1, observed=Y)
    return model, problems.log_quadrature(log_joint, 0, 6)


def log_joint(scale):
    return stats.halfnorm.logpdf(scale) + stats.norm.logpdf(Y, 0, np.hypot(scale, 1)).sum()


@pytest.fixture
def as_written(monkeypatch):
    switches.no_simplification(monkeypatch)
    monkeypatch.setattr(routes.Independent, "of", lambda *_: None)


@pytest.mark.usefixtures("as_written")
def test_a_transport_follows_a_funnel_into_its_neck():
    model, truth = centred_funnel()
    found = evidence(model)
    assert_right(found, truth)
    assert found.steps.action.str.contains("fitted map").any()


def test_the_budget_stops_a_fit_of_maps_although_it_evaluates_nothing():
    x, run = np.random.default_rng(0).standard_normal((4, 64, 3)), Run(max_seconds=1e-9)
    with run.active(), run.limited(0.5), pytest.raises(OutOfBudgetError):
        Transport(()).refitted(x, -x, np.zeros(3, dtype=bool), np.arange(0))


@pytest.mark.usefixtures("as_written")
def test_draws_from_the_user_stand_in_for_cooling_from_the_prior(monkeypatch):
    model, truth = centred_funnel()
    idata = evidence(model).idata
    monkeypatch.delattr(routes.Population, "from_prior")
    assert_right(evidence(model, idata=idata), truth)


@pytest.mark.usefixtures("as_written")
def test_redraws_find_the_neck_that_a_mixture_misses(monkeypatch):
    monkeypatch.setattr(routes, "_CHEAP_GRADIENT", 0)
    monkeypatch.setattr(routes, "FAIR", np.inf)
    monkeypatch.setattr(
        routes.Routes, "__iter__", lambda self: iter([routes.Route(self.mixture, 0)])
    )
    with pytest.warns(bo.UnreliableEstimateWarning, match="Markov chains reached"):
        found = evidence(centred_funnel()[0], method="importance", target_mcse=0.05)
    assert (
        found.steps.query("action.str.startswith('Redrew')").outcome.str.startswith("failed").any()
    )


@pytest.mark.usefixtures("as_written")
def test_redraws_converge_to_the_posterior():
    model, truth = centred_funnel()
    target, rng = source_of(model).describe().target, np.random.default_rng(0)
    (move,), x = target.prior.redraws, target.draw_starts(4000, rng)
    for _ in range(200):
        new, log_ratio = move(x, rng)
        x = np.where(np.log(rng.random((len(x), 1))) < log_ratio[:, None], new, x)
    share = np.exp(problems.log_quadrature(log_joint, 0, 0.2) - truth)
    assert stats.binomtest(int((x[:, 0] < np.log(0.2)).sum()), len(x), share).pvalue > 1e-4


@pytest.mark.parametrize("method", ["auto", "smc"])
def test_skewed_coordinates_in_odd_units_and_directions(method):
    """Forty log gamma variables, rotated, and stretched over eight decades."""
    rng, dim = np.random.default_rng(0), 40
    matrix = stats.ortho_group.rvs(dim, random_state=rng) * np.logspace(-4, 4, dim)

    def logp_and_grad(x):
        z = x @ matrix.T
        return (3 * z - np.exp(z)).sum(axis=1), (3 - np.exp(z)) @ matrix

    def starts(size, rng):
        return 3 * rng.standard_normal((size, dim)) @ np.linalg.inv(matrix).T

    levels = np.zeros(dim, dtype=int)
    target = Target(lambda x: logp_and_grad(x)[0], logp_and_grad, starts, levels, work=1000)
    found = integrate(target, method=method, rng=rng, run=Run(max_evaluations=5e6))
    assert not found.problems
    assert abs(found.log - dim * special.gammaln(3)) < 4 * found.mcse <= 0.04
    assert found.method == "smc"


def test_a_full_order_of_eight_is_met_within_a_budget():
    """Each of the 8! orders is as probable beforehand, and data that favour none leave it so."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", shape=8), 1, observed=np.ones(8))
    statement = "all(theta[:-1] < theta[1:])"
    found = bo.hypothesis(
        statement, model=model, random_seed=1, progressbar=False, max_evaluations=4_000_000
    )
    odds = found.posterior_odds(statement, over="otherwise")
    assert abs(odds.log + np.log(special.factorial(8) - 1)) < 4 * odds.mcse <= 0.04


def test_ten_probabilities_in_order_are_tempered_between_their_walls():
    """Chains that felt nine walls only softly would nearly all end outside."""
    with pm.Model() as model:
        pm.Binomial("y", 4, pm.Beta("p", 1, 1, shape=10), observed=np.full(10, 2))
    statement = "all(p[:-1] < p[1:])"
    found = bo.hypothesis(
        statement, model=model, random_seed=1, progressbar=False, max_evaluations=6_000_000
    )
    odds = found.posterior_odds(statement, over="otherwise")
    assert abs(odds.log + np.log(special.factorial(10) - 1)) < 4 * odds.mcse <= 0.04


def test_correlated_effects_have_the_same_evidence_in_standard_draws(monkeypatch):
    """With a narrow prior on the scales, the truth is an integral over the correlation."""
    y = Y.reshape(-1, 2)
    with pm.Model() as model:
        scales = pm.LogNormal.dist(0, 1e-3)
        factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=scales)
        pm.Normal("y", pm.MvNormal("effects", 0.2, chol=factor, shape=y.shape), 1, observed=y)

    def given(rho):
        marginal = stats.multivariate_normal([0.2, 0.2], [[2, rho], [rho, 2]])
        return np.log(0.75 * (1 - rho**2)) + marginal.logpdf(y).sum()

    assert source_of(model).describe().rewritten == ["factor"]
    centred, truth = evidence(model), problems.log_quadrature(given, -0.9999, 0.9999)
    assert_right(centred, truth)
    monkeypatch.setattr(Source, "_is_best_centred", lambda *_: False)
    model = model.copy()
    assert source_of(model).describe().rewritten == ["factor", "effects"]
    assert_right(evidence(model, idata=centred.idata), truth)


def test_labels_that_are_not_summed_are_relabelled_with_their_components(monkeypatch):
    switches.no_simplification(monkeypatch)
    with pm.Model() as model:
        means, labels = (
            pm.Normal("means", 0, 9, shape=3),
            pm.Categorical("z", [1 / 3] * 3, shape=14),
        )
        pm.Normal("y", means[labels], 1, observed=Y)
    target, rng = source_of(model).describe().target, np.random.default_rng(0)
    x = target.draw_starts(8, rng)
    moved = exchangeable_labels(target, x, rng).shuffled(x, rng)
    assert (moved != x).any()
    np.testing.assert_allclose(target.log_density(moved), target.log_density(x))
