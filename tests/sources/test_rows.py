"""Merged rows have the sum of the written ones, which SciPy gives."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from tests.models.helpers import model_of, source_of

RNG = np.random.default_rng(0)
X, Y = RNG.normal(3, 2, (150, 14)), RNG.normal(1e3, 1, 150)
DUMMIES = np.eye(14)[RNG.integers(14, size=150)]


def described(likelihood):
    return source_of(model_of(lambda: likelihood(pm.Laplace("b", 0, 1, shape=14)))).describe()


def assert_sums(found, log_likelihood):
    points = np.random.default_rng(1).normal(size=(4, 14))
    expected = [stats.laplace.logpdf(b).sum() + log_likelihood(b).sum() for b in points]
    np.testing.assert_allclose(found.target.log_density(points), expected, rtol=1e-10)


def test_a_normal_regression_keeps_only_its_moments():
    found = described(lambda b: pm.Normal("y", X @ b + 990, 1 + b[0] ** 2, observed=Y))
    assert found.has_merged_rows
    assert_sums(found, lambda b: stats.norm.logpdf(Y, X @ b + 990, 1 + b[0] ** 2))


def test_so_do_rows_of_a_multivariate_normal():
    def covariance(b):
        return b[:, None] * b + np.eye(14)

    found = described(lambda b: pm.MvNormal("y", b, covariance(b), observed=X))
    assert found.has_merged_rows
    assert_sums(found, lambda b: stats.multivariate_normal(b, covariance(b)).logpdf(X))


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda b: pm.StudentT("y", 4, mu=X @ b, observed=Y),
        lambda b: pm.Normal("y", X @ b, 1 + X[:, 0] ** 2, observed=Y),
        lambda b: pm.Normal("y", (X @ b) * X[:, 0], observed=Y),
        lambda b: pm.Normal("y", b[DUMMIES.argmax(axis=1)], observed=Y),
        lambda b: pm.Normal("y", DUMMIES @ b, observed=Y),
    ],
    ids=["not normal", "a scale for each row", "quartic", "indexed", "mostly zeros"],
)
def test_other_rows_that_all_differ_are_kept(likelihood):
    assert not described(likelihood).has_merged_rows
