"""Each map is invertible and knows its Jacobian, and its fit makes the intended shape normal."""

import numpy as np
import pytest
from scipy import stats

from bayesodds.numerics.maps.bend import Bend
from bayesodds.numerics.maps.coupling import Coupling
from bayesodds.numerics.maps.linear import Linear, matched_factor
from bayesodds.numerics.maps.parents import candidates
from bayesodds.numerics.maps.warp import Warp, skewed_axes

SIZE = 4000


def funnel(rng, size=SIZE):
    """Neal's funnel about the point 2, with the gradient of its log density."""
    v, z = rng.standard_normal((size, 1)), rng.standard_normal((size, 7))
    slope = -v + (z**2 - 1).sum(axis=1, keepdims=True)
    return np.c_[v, 2 + np.exp(v) * z], np.c_[slope, -z / np.exp(v)]


def coupled(x, slope):
    _, parents, own = candidates(x, slope, Linear.fitted(x, slope))[0]
    return Coupling.fitted(x, slope, parents, own)


FITS = {
    "linear": Linear.fitted,
    "warp": lambda x, _: Warp.fitted(x, np.zeros(len(x))),
    "coupling": coupled,
    "own parents": lambda x, slope: Coupling.fitted(
        x, slope, np.arange(3), np.tile([0, 2], (8, 1))
    ),
}


def differences(function, y, step):
    moves = step * np.eye(len(y))
    return (function(y + moves) - function(y - moves)) / (2 * step)


@pytest.mark.parametrize("name", FITS)
def test_a_map_inverts_and_gives_its_jacobian(name):
    rng = np.random.default_rng(0)
    fitted, y = FITS[name](*funnel(rng)), 3 * rng.standard_normal((5, 8))
    x, log_jacobian, _ = fitted.forward(y)
    np.testing.assert_allclose(fitted.inverse(x), y, atol=1e-8)
    matrices = [differences(lambda y: fitted.forward(y)[0], point, 1e-7) for point in y]
    np.testing.assert_allclose(np.linalg.slogdet(matrices)[1], log_jacobian, atol=1e-4)


@pytest.mark.parametrize("name", ["linear", "coupling", "own parents"])
def test_the_pullback_is_the_gradient_with_the_jacobian(name):
    rng = np.random.default_rng(0)
    fitted, y = FITS[name](*funnel(rng)), rng.standard_normal((1, 8))

    def log_density(y):
        x, log_jacobian, _ = fitted.forward(y)
        return np.sin(x).sum(axis=1) + log_jacobian

    x, _, pullback = fitted.forward(y)
    expected = differences(log_density, y[0], 1e-6)
    np.testing.assert_allclose(pullback(np.cos(x))[0], expected, atol=1e-5)


def test_gradients_fix_a_normals_covariance_from_few_draws():
    rng = np.random.default_rng(0)
    root = np.tril(rng.normal(0, 0.3, (6, 6)), -1) + np.eye(6)
    root *= np.logspace(-6, 6, 6)[:, None]
    z = rng.standard_normal((60, 6))
    white = np.linalg.solve(root, matched_factor(z @ root.T, -z @ np.linalg.inv(root)))
    np.testing.assert_allclose(white @ white.T, np.eye(6), atol=0.02)


def test_a_coupling_straightens_a_funnel_beyond_its_draws():
    rng = np.random.default_rng(0)
    fitted = FITS["coupling"](*funnel(rng))
    assert fitted.parents[0] == 0
    z = rng.standard_normal((SIZE, 7))
    top, neck = (fitted.inverse(np.c_[np.full(SIZE, v), 2 + np.exp(v) * z]) for v in (1, -4))
    assert np.abs(np.log(neck[:, 1:].std(axis=0) / top[:, 1:].std(axis=0))).max() < 0.3
    assert np.abs((neck - top)[:, 1:].mean(axis=0) / top[:, 1:].std(axis=0)).max() < 0.5


def test_a_coupling_straightens_more_funnels_than_could_share_their_parents():
    v, z = np.random.default_rng(0).standard_normal((2, SIZE, 40))
    x, slope = np.c_[v, np.exp(v) * z], np.c_[z**2 - 1 - v, -z / np.exp(v)]
    found = coupled(x, slope).inverse(x)
    assert np.corrcoef(found.T, z.T).diagonal(40)[40:].min() > 0.98


def test_a_bend_carries_normal_draws_to_a_parabola_and_back():
    z = np.random.default_rng(0).standard_normal((2, 3, 2, SIZE))
    curve = np.array([0.6, 0, -0.4])[:, None] * (z[:, :, 0] ** 2 - 1)
    x = np.stack([z[:, :, 0], curve + 0.2 * z[:, :, 1]], axis=2)
    bend = Bend.fitted(x[0])
    np.testing.assert_allclose(bend.log_volume, np.log(0.2), atol=0.05)
    assert np.abs(bend.forward(z[1]) - x[1]).mean() < 0.01
    np.testing.assert_allclose(bend.inverse(bend.forward(3 * z)), 3 * z, atol=1e-9)


def test_a_warp_gives_weighted_draws_their_normal_scores():
    x = np.random.default_rng(0).exponential(2, (20_000, 1))
    warp, scores = Warp.fitted(x, -x[:, 0] / 2), np.linspace(-2, 2, 9)[:, None]
    found = warp.inverse(stats.expon.ppf(stats.norm.cdf(scores)))
    np.testing.assert_allclose(found, scores, atol=0.1)


def test_a_warp_leaves_normal_draws_all_but_alone():
    x = np.random.default_rng(0).standard_normal((SIZE, 50))
    log_jacobians = Warp.fitted(x, np.zeros(SIZE)).forward(x)[1]
    assert log_jacobians.var() < 50 * 0.002


def test_skewed_axes_are_the_edges_of_a_cone():
    rng = np.random.default_rng(0)
    gaps = rng.exponential(size=(20_000, 4))
    found = skewed_axes(x := gaps.cumsum(axis=1), np.zeros(len(x))).inverse(x)
    assert (np.abs(np.corrcoef(gaps.T, found.T)[:4, 4:]).max(axis=1) > 0.99).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_coupling_is_not_thrown_by_a_funnel_that_its_parents_do_not_explain(seed):
    """Coordinate 0 sets the scales of all but the last two, which are a funnel of their own."""
    z = np.random.default_rng(seed).standard_normal((3000, 60))
    setter = np.r_[np.zeros(58, dtype=int), 0, 58]
    powers = np.r_[0, np.full(57, 0.3), 0, 0.9]
    scales = np.exp(powers * z[:, setter])
    x, slope = z * scales, -z / scales + (powers * (z**2 - 1)) @ np.eye(60)[setter]
    fit = Coupling.fitted(x, slope, np.array([0]))
    errors = np.log(fit.inverse(x + (np.arange(60) > 0)) - fit.inverse(x) + np.eye(60)[0])
    errors[:, 1:58] += 0.3 * z[:, :1]
    assert errors.std(axis=0).max() < 0.1
