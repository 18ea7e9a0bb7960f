"""Bayes factors of statements, against algebra and quadrature."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.stats import norm

import bayesodds as bo
from bayesodds.api.shading import statement_draws
from tests.hypothesis_tests import statement_cases as cases


def weigh(statement, model, **options):
    defaults = {"random_seed": 7, "cores": 1, "max_evaluations": 10_000_000}
    return bo.hypothesis(statement, model=model, **defaults | options)


def assert_close(odds, exact, most_mcse=0.01):
    assert odds.mcse <= most_mcse
    assert abs(odds.log - exact) <= min(4 * odds.mcse, 3 * most_mcse) + 1e-5


@pytest.mark.parametrize(("model", "text", "exact"), cases.CASES, ids=cases.IDS)
def test_a_statement_against_what_it_leaves(model, text, exact):
    result = weigh(text, model())
    assert result.reliable
    assert list(result.names) == [text, "otherwise"]
    assert_close(result.bayes_factor(text, over="otherwise"), exact())


def test_the_iq_example():
    result = weigh({"gifted": "mu >= 130", "typical": "mu < 130"}, cases.iq())
    assert result.statements == {"gifted": "mu >= 130", "typical": "mu < 130"}
    assert list(result.names) == ["gifted", "typical"]
    assert result.bayes_factor("gifted", over="typical").value == pytest.approx(13.867, rel=0.01)
    assert_close(result.prior_odds("typical", over="gifted"), np.log(42.9558))
    below = norm.cdf(130, 100 + 35 * 225 / 325, (225 * 100 / 325) ** 0.5)
    assert_close(result.posterior_odds("typical", over="gifted"), np.log(below / (1 - below)))
    loss = {"admit": {"gifted": 0, "typical": 1}, "decline": {"gifted": 4, "typical": 0}}
    assert result.decide(loss).action == "admit"
    whole = result.evidence["model"]
    assert whole.log_marginal_likelihood == pytest.approx(stats.norm.logpdf(35, 0, 325**0.5))
    assert float(whole.idata.posterior["mu"].mean()) == pytest.approx(124.23, abs=0.6)


def test_the_prior_mass_cancels_from_the_posterior_odds_error():
    result = weigh("mu >= 130", cases.iq())
    factor, before, after = (
        ratio("mu >= 130", over="otherwise")
        for ratio in (result.bayes_factor, result.prior_odds, result.posterior_odds)
    )
    assert factor.mcse == pytest.approx(np.hypot(before.mcse, after.mcse))


def test_a_point_beside_regions():
    result = weigh({"null": "a == 0", "less": "a < 0", "more": "a > 0"}, cases.three())
    np.testing.assert_allclose(result.prior_prob, [0.5, 0.25, 0.25], atol=0.004)
    null = norm.logpdf(0, -0.5, cases.HALF) - norm.logpdf(0)
    assert_close(result.bayes_factor("null", over="less"), null - np.log(2 * norm.cdf(cases.HALF)))
    two_sided = result.group({"either": ["less", "more"]})
    assert_close(two_sided.bayes_factor("null", over="either"), null)


def test_prior_prob_moves_the_probabilities_and_not_the_factor():
    names = {"null": "p == 0", "some": "p != 0"}
    result = weigh(names, cases.coin(), prior_prob={"null": 0.1, "some": 0.9})
    assert_close(result.bayes_factor("null", over="some"), np.log(11))
    assert_close(result.posterior_odds("null", over="some"), np.log(11 / 9))
    with pytest.raises(ValueError, match="missing 'otherwise'"):
        weigh("p == 0", cases.coin(), prior_prob={"p == 0": 1})


@pytest.mark.parametrize(
    ("model", "texts", "is_left_over"),
    [
        (cases.three, [" < ".join(order) for order in itertools.permutations("abc")], False),
        (cases.three, ["gap > 0", "a < c"], False),
        (cases.three, ["gap > 1", "abs(gap) <= 1", "gap < -1"], False),
        (cases.coin, ["0 < p <= 0.5", "0.5 <= p < 1"], False),
        (cases.count, ["n <= 2", "n >= 3"], False),
        (cases.count, ["n < 3", "n > 3"], True),
        (cases.iq, ["mu < 130", "130.000001 < mu"], True),
        (cases.iq, ["mu < 130", "130 < mu < 400"], True),
        (cases.three, ["gap < 0", "c < a < c + 20"], True),
    ],
)
def test_otherwise_appears_only_if_something_is_left_over(model, texts, is_left_over):
    result = weigh(texts, model(), target_mcse=0.05)
    assert list(result.names) == texts + ["otherwise"] * is_left_over
    assert result.reliable


def test_a_null_that_cannot_produce_the_data():
    result = weigh("p == 1", cases.coin())
    assert result.reliable
    assert result.posterior_prob["p == 1"] == 0
    assert "impossible" in str(result)


def test_a_region_that_cannot_produce_the_data():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Uniform("top", 0, 10), observed=4)
    result = weigh("top < 3", model)
    assert result.reliable
    assert result.posterior_prob["top < 3"] == 0


def test_potentials_shape_the_prior_or_the_likelihood():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Normal("y", x, 1, observed=1)
        pm.Potential("positive", pm.math.switch(x > 0, 0, -np.inf))
    after = norm.logsf(1, 0.5, cases.HALF) - norm.logsf(0, 0.5, cases.HALF)
    for role, before in (("prior", 2 * norm.sf(1)), ("likelihood", norm.sf(1))):
        result = weigh("x > 1", model, potentials={"positive": role})
        exact = cases.region(after, np.log(before))
        assert_close(result.bayes_factor("x > 1", over="otherwise"), exact)
    null = weigh("x == 0", model, potentials={"positive": "prior"})
    exact = norm.logpdf(1) + 1.096473
    assert_close(null.bayes_factor("x == 0", over="otherwise"), exact)


def test_an_ordered_prior():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Normal("y", x, 1, observed=[0, 0])
    exact = cases.region(2 * norm.logsf(1 / cases.HALF), 2 * norm.logsf(1))
    assert_close(weigh({"h": "x[0] > 1"}, model).bayes_factor("h", over="otherwise"), exact)
    tie = weigh({"h": "x[0] == x[1]"}, model)
    assert_close(tie.bayes_factor("h", over="otherwise"), np.log(2) / 2)


def test_the_enclosing_model_its_nested_names_and_new_data():
    with pm.Model() as model:
        with pm.Model("inner"):
            x = pm.Normal("lambda")
        pm.Normal("y", x, 1, observed=pm.Data("seen", 1.0))
        for value in (1.0, -3.0):
            pm.set_data({"seen": value})
            result = bo.hypothesis({"up": "inner::lambda > 0"}, random_seed=7)
            exact = cases.log_odds(norm.logcdf(value * cases.HALF))
            assert_close(result.bayes_factor("up", over="otherwise"), exact)
    assert len(model.named_vars) == 3


def test_one_element_of_a_long_vector():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=40), 1, observed=np.arange(40) / 10)
    exact = cases.region(norm.logsf(3, 1.5, cases.HALF), norm.logsf(3))
    assert_close(weigh({"h": "x[30] > 3"}, model).bayes_factor("h", over="otherwise"), exact)


def test_bambis_intercept_is_the_one_that_it_reports():
    import bambi as bmb

    data = pd.DataFrame({"x": [1.0, 2, 3, 6], "y": [0.5, 2, 2.5, 5]})
    priors = {name: bmb.Prior("Normal", mu=0, sigma=2) for name in ("Intercept", "x")}
    model = bmb.Model("y ~ x", data, priors=priors | {"sigma": 1.0})
    design, at_zero = np.c_[np.ones(4), data.x - 3], np.array([1, -3])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 4)
    mean, sd = at_zero @ covariance @ design.T @ data.y, (at_zero @ covariance @ at_zero) ** 0.5
    odds = weigh({"h": "Intercept > 0"}, model).bayes_factor("h", over="otherwise")
    assert_close(odds, cases.log_odds(norm.logsf(0, mean, sd)))


@pytest.mark.parametrize("method", ["importance", "bridge", "smc"])
def test_every_method(method):
    result = weigh(["mu == 100", "mu >= 190"], cases.iq(), method=method, target_mcse=0.03)
    assert_close(result.bayes_factor("mu >= 190", over="otherwise"), -13.505394, 0.03)


def test_a_seed_fixes_the_numbers_whatever_the_cores():
    one, two = (weigh(["a == 0", "a > 3"], cases.three(), cores=cores) for cores in (1, 2))
    assert one.summary().equals(two.summary())


def test_a_spent_budget_is_reported():
    with pytest.warns(bo.UnreliableEstimateWarning, match="budget"):
        result = weigh(["a == 0", "a > 3"], cases.three(), max_evaluations=500)
    assert not result.reliable


def test_draws_for_a_plot():
    statements = {"same": "a == c", "near": "0 < abs(2 * c - 2 * a) < 1"}
    draws = statement_draws(statements, cases.three(), 2000, random_seed=1)
    assert draws.edges == {"a - c": [-0.5, 0, 0.5]}
    assert draws.points == {"same": {"a - c": 0}}
    for table, mean, sd in ((draws.prior, 0, 2**0.5), (draws.posterior, -1, 1)):
        gap = table["a - c"]
        assert len(gap) == 2000
        assert (gap.mean(), gap.std()) == pytest.approx((mean, sd), abs=0.13)
        assert list(table.index) == list(np.where(gap.abs() < 0.5, "near", "otherwise"))
    ratio = statement_draws("p[1] / p[0] > 2", cases.trial(), 100, random_seed=1)
    assert ratio.edges == {"p['treated'] / p['control']": [2]}
