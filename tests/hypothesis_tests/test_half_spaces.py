"""A linear inequality on normal coordinates is integrated by algebra, given the scales."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.stats import norm

from bayesodds.engine.run import Run
from tests.engine.problems import log_quadrature
from tests.hypothesis_tests.test_factors import assert_close, weigh

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 3))
Y = X @ [1.5, 0.1, -0.2] + rng.normal(size=30)


@pytest.fixture
def actions(monkeypatch):
    seen, record = [], Run.record
    monkeypatch.setattr(Run, "record", lambda run, *a: seen.append(a[1]) or record(run, *a))
    return seen


def log_mass(slopes, offset, sigma):
    """Of prior times likelihood where ``slopes @ b + offset`` is positive, for b ~ N(0, 1)."""
    covariance = np.linalg.inv(np.eye(3) + X.T @ X / sigma**2)
    margin = slopes @ covariance @ X.T @ Y / sigma**2 + offset
    evidence = stats.multivariate_normal(cov=X @ X.T + sigma**2 * np.eye(30)).logpdf(Y)
    return evidence + norm.logcdf(margin / np.sqrt(slopes @ covariance @ slopes))


@pytest.mark.parametrize(
    ("text", "slopes", "offset"),
    [
        ("b[1] > 0", [0, 1, 0], 0),
        ("b[0] < -1", [-1, 0, 0], -1),
        ("sum(b) >= 2 * b[2] + 1.5", [1, 1, -1], -1.5),
    ],
)
def test_a_plane_through_coefficients(text, slopes, offset, actions):
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("b", shape=3), pm.HalfNormal("sigma", 2), observed=Y)
    slopes = np.array(slopes, dtype=float)

    def side(sign):
        after = log_quadrature(
            lambda s: stats.halfnorm.logpdf(s, scale=2) + log_mass(sign * slopes, sign * offset, s),
            0.3,
            12,
        )
        return after - norm.logcdf(sign * offset / np.linalg.norm(slopes))

    assert_close(weigh(text, model).bayes_factor(text, over="otherwise"), side(1) - side(-1))
    assert any("3 normal coordinates by algebra, on one side of a plane" in a for a in actions)


def test_a_plane_that_a_sampled_coordinate_shifts():
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("b", shape=3), 1, observed=Y)
        pm.Laplace("bar", 0, 1)

    def side(sign):
        slopes = sign * np.eye(3)[0]
        return log_quadrature(
            lambda bar: stats.laplace.logpdf(bar) + log_mass(slopes, -sign * bar, 1.0), -25, 25
        )

    odds = weigh("b[0] > bar", model).bayes_factor("b[0] > bar", over="otherwise")
    assert_close(odds, side(1) - side(-1))


def test_a_sum_of_a_thousand_effects_is_exact():
    y = np.random.default_rng(1).normal(0.05, 2**0.5, 1000)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", shape=1000), 1, observed=y)
    odds = weigh("sum(b) > 0", model).bayes_factor("sum(b) > 0", over="otherwise")
    score = y.sum() / 2 / 500**0.5
    assert odds.mcse == 0
    assert odds.log == pytest.approx(norm.logcdf(score) - norm.logcdf(-score), abs=1e-8)


def test_a_scale_so_vague_that_the_normal_equations_fail():
    """With the spread near zero, the two groups are tied and the equations are stiff."""
    y = np.array([0.9, 0.2])
    with pm.Model() as model:
        spread = pm.LogNormal("spread", -15, 10)
        level = pm.Normal("level", shape=2)
        pm.Normal("tie", level[0] - level[1], spread, observed=0.0)
        pm.Normal("y", level, 1, observed=y)

    def side(sign):
        def given(u):
            tie = norm.logpdf(0, (y[0] - y[1]) / 2, np.sqrt(1 + np.exp(2 * u)))
            shrunk = 1 / (1 + np.exp(-2 * u))
            mean, variance = (y.sum() + shrunk * (y[0] - y[1])) / 4, (1 + shrunk) / 4
            return norm.logpdf(u, -15, 10) + tie + norm.logcdf(sign * mean / variance**0.5)

        return log_quadrature(given, -90, 40)

    odds = weigh("level[0] > 0", model).bayes_factor("level[0] > 0", over="otherwise")
    assert_close(odds, side(1) - side(-1))
