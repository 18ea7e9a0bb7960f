"""Integration by algebra against the marginal and the posterior of a linear model."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

from bayesodds.model.normal import integrate_normal
from tests.models.helpers import model_of, source_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

Y = np.array([0.3, -1.2, 2.0, 0.8, 1.1])
LOG_SCALES = np.log([1e-100, 1e-12, 1e-3, 1, 30])


@pytest.fixture(scope="module")
def reduction():
    """Of a centred hierarchy as it is written, so that a small scale makes it stiff."""

    def build():
        scale = pm.Exponential("scale", 1)
        pm.Normal("y", pm.Normal("effect", pm.Normal("mean", 1, 2), scale, shape=5), observed=Y)

    whole = source_of(model_of(build)).describe(rewrite=False).target
    return integrate_normal(whole, whole.smooth)


def covariance(log_scale):
    """Of the mean and the effects."""
    return 4 + np.diag(np.r_[0, np.full(5, np.exp(2 * log_scale))])


def log_marginal(log_scale):
    data = stats.multivariate_normal(np.ones(5), covariance(log_scale)[1:, 1:] + np.eye(5))
    return data.logpdf(Y) + log_scale - np.exp(log_scale)


def test_what_is_left_is_the_marginal_of_the_scale(reduction):
    found = reduction.target.log_density(LOG_SCALES[:, None])
    np.testing.assert_allclose(found, list(map(log_marginal, LOG_SCALES)), rtol=0, atol=1e-6)


@pytest.mark.parametrize("log_scale", LOG_SCALES)
def test_restored_draws_follow_the_exact_posterior(reduction, log_scale):
    size, prior = 3000, covariance(log_scale)
    points, _ = reduction.restore(np.full((size, 1), log_scale), np.random.default_rng(0))
    gain = prior[:, 1:] @ np.linalg.inv(prior[1:, 1:] + np.eye(5))
    mean, posterior = 1 + gain @ (Y - 1), prior - gain @ prior[1:]
    sd = np.sqrt(np.diag(posterior))
    z = (points[:, 1:] - mean) / sd
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=4 / size**0.5)
    np.testing.assert_allclose(z.T @ z / size, posterior / np.outer(sd, sd), atol=6 / size**0.5)


def test_a_draws_density_ratio_is_the_marginal_whatever_was_drawn(reduction):
    _, ratios = reduction.restore(np.full((20, 1), -0.5), np.random.default_rng(0))
    np.testing.assert_allclose(ratios, log_marginal(-0.5))


@pytest.mark.parametrize("rows_vary", [False, True])
def test_the_gradient_by_fishers_identity_is_that_of_the_marginal(rows_vary):
    """Twenty coefficients have a scale each, so the marginal is a normal in those. If the rows'
    noise depends on them too, every entry of the design has a multiplier of its own."""
    rng = np.random.default_rng(0)
    x, y, logs = rng.normal(size=(40, 20)), rng.normal(size=40), rng.normal(size=(3, 20))
    with pm.Model() as model:
        scales = pm.LogNormal("scales", shape=20)
        mean = x @ (0.5 + scales * pm.Normal("b", shape=20))
        pm.Normal("y", mean, 1 + np.abs(x) @ scales / 9 if rows_vary else 1, observed=y)
    whole = source_of(model).describe().target
    target = integrate_normal(whole, np.arange(40) >= 20).target
    assert target.gradient_cost < 10

    def marginal(logs):
        noise = np.diag((1 + rows_vary * np.abs(x) @ np.exp(logs) / 9) ** 2)
        normal = stats.multivariate_normal(x.sum(axis=1) / 2, noise + x * np.exp(2 * logs) @ x.T)
        return normal.logpdf(y) + stats.norm.logpdf(logs).sum()

    values, gradient = target.gradient(logs)
    np.testing.assert_allclose(values, list(map(marginal, logs)))
    expected = [optimize.approx_fprime(point, marginal, 1e-6) for point in logs]
    np.testing.assert_allclose(gradient, expected, atol=1e-3)
