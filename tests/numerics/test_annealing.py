"""Annealed weights are unbiased, forwards for the integral and backwards for its inverse."""

import numpy as np
import pytest
from scipy import stats

from bayesodds.numerics.annealing import anneal, inverse_temperatures, mirrored, quickest, respaced

SHAPE, SIZE, LOG_MASS = 2.0, (40_000, 3), 1.5


def logp_and_grad(x):
    """The logs of gamma variables, which are skewed."""
    return LOG_MASS + stats.loggamma.logpdf(x, SHAPE).sum(axis=-1), SHAPE - np.exp(x)


def log_weights(x, added):
    return logp_and_grad(x)[0] - stats.norm.logpdf(x).sum(axis=-1) - added - LOG_MASS


def assert_mean_is_one(weights):
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights) < 0.04


@pytest.mark.parametrize(("steps", "angle"), [(2, 0.3), (12, 0.3), (12, 0.8)])
def test_forward_weights_are_unbiased(steps, angle):
    rng = np.random.default_rng(0)
    betas = inverse_temperatures(steps)
    x, added, _ = anneal(logp_and_grad, rng.standard_normal(SIZE), betas, angle, rng)
    weights = np.exp(log_weights(x, added))
    assert_mean_is_one(weights)
    assert_mean_is_one(weights * np.exp(x).mean(axis=1) / SHAPE)


def test_opposite_paths_are_unbiased_and_steadier_than_independent_ones():
    rng = np.random.default_rng(0)
    start = mirrored(rng.standard_normal(SIZE))
    x, added, _ = anneal(logp_and_grad, start, inverse_temperatures(4), 0.3, rng, paired=True)
    pairs = np.exp(log_weights(x, added)).reshape(-1, 2)
    assert_mean_is_one(pairs.mean(axis=1))
    assert np.corrcoef(pairs.T)[0, 1] < -0.1


def test_weights_stay_unbiased_if_the_moves_follow_a_coarsely_rounded_density():
    def coarse(x):
        return tuple(np.round(each) for each in logp_and_grad(x))

    rng = np.random.default_rng(0)
    x, added, _ = anneal(coarse, rng.standard_normal(SIZE), inverse_temperatures(12), 0.3, rng)
    assert_mean_is_one(np.exp(log_weights(x, added)))


@pytest.mark.parametrize(("offset", "is_rounded"), [(1.0, True), (1e7, False)])
def test_single_precision_is_used_only_where_it_keeps_the_digits(offset, is_rounded):
    def shifted(x):
        return logp_and_grad((x + offset) - offset)

    typical = np.random.default_rng(0).standard_normal((32, 3))
    assert (quickest(shifted, typical) is not shifted) == is_rounded


def test_backward_weights_are_unbiased_for_the_inverse():
    rng = np.random.default_rng(0)
    x = np.log(rng.gamma(SHAPE, size=SIZE))
    _, added, _ = anneal(logp_and_grad, x, inverse_temperatures(48)[::-1], 0.6, rng)
    assert_mean_is_one(np.exp(-log_weights(x, added)))


def test_annealing_evens_out_the_weights():
    rng = np.random.default_rng(0)
    start = rng.standard_normal(SIZE)
    x, added, _ = anneal(logp_and_grad, start, inverse_temperatures(48), 0.6, rng)
    assert log_weights(x, added).var() < log_weights(start, 0).var() / 5


def test_temperatures_crowd_where_a_narrow_target_takes_hold():
    """From variance 1 to 1/400 the best spacing is geometric in the precision, 1 + 399 beta."""
    rng, betas = np.random.default_rng(0), np.linspace(0, 1, 201)
    for _ in range(4):
        start = rng.standard_normal((256, 3))
        logs = anneal(lambda x: (-200 * (x**2).sum(axis=1), -400 * x), start, betas, 0.05, rng)[2]
        betas = respaced(betas, logs, 0.05)
    assert (betas[0], betas[-1]) == (0, 1)
    assert 0.02 < betas[100] < 0.2
