"""Posteriors on which an estimate can be wrong with a small error bar."""

import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesodds as bo
from analysis.generated import generate
from tests.engine import problems, switches
from tests.models.helpers import assert_right, evidence, log_integral

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}


@pytest.mark.parametrize(
    "problem",
    [
        problems.vague_laplace_scale,
        problems.outlier_in_a_series,
        problems.narrow_peak,
        problems.narrow_peak_by_hand,
        problems.spikes_at_the_data,
        problems.spike_and_laplace_slab,
        problems.rare_interaction,
        problems.many_variables,
    ],
)
def test_the_defaults_are_right(problem):
    model, truth = problem()
    assert_right(evidence(model), truth)


@pytest.mark.parametrize("seed", range(3))
def test_a_loose_target_does_not_hide_the_skew_of_plain_coefficients(seed):
    model, truth = problems.zero_inflated_regression()
    found = evidence(model, target_mcse=0.05, random_seed=seed)
    assert found.reliable
    assert abs(found.log_marginal_likelihood - truth) <= 4 * found.mcse <= 0.2


@pytest.mark.parametrize("seed", [61144, 1, 2, 3])
def test_a_ridge_that_falls_only_as_a_power_is_followed(seed):
    case = generate(61144)
    assert_right(evidence(case.build(), random_seed=seed), case.log_z)


def test_a_tiny_plateau_is_found_or_flagged():
    with pm.Model() as model:
        x = pm.Uniform("x", -1, 1, shape=3)
        pm.Potential("data", pm.math.switch(((x - 0.3) ** 2).sum() < 0.02**2, 12.0, 0.0))
    with warnings.catch_warnings(action="ignore", category=bo.UnreliableEstimateWarning):
        found = evidence(model, potentials={"data": "likelihood"}, max_evaluations=400_000)
    error = found.log_marginal_likelihood - np.log1p(np.pi / 6 * 0.02**3 * np.expm1(12))
    assert any(found.steps.stage == "estimate")
    assert not found.reliable or abs(error) <= 4 * found.mcse


def assert_factor(model, statement, truth):
    result = bo.hypothesis({"it": statement}, model=model, **QUIET)
    factor = result.bayes_factor("it", over="otherwise")
    assert result.reliable
    assert factor.mcse <= 0.015
    assert abs(factor.log - truth) <= 4 * factor.mcse + 1e-6


def test_a_null_on_the_edge_of_its_prior():
    y = np.array([0, 2, 1, 0, 3, 1, 0, 2])
    with pm.Model() as model:
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), pm.Gamma("rate", 2, 1), observed=y)

    def given(psi):
        def joint(rate):
            chances = psi * stats.poisson.pmf(y, rate) + (1 - psi) * (y == 0)
            return chances.prod(axis=-1) * stats.gamma.pdf(rate[:, 0], 2)

        return joint(np.linspace(0, 12, 601)[:, None]).sum()

    assert_factor(model, "psi == 1", np.log(given(1)) - log_integral(given, 0, 1))


@pytest.mark.parametrize("least", [2, 6])
def test_a_count_of_comparisons_is_a_region_in_many_pieces(least):
    y = problems.EFFECTS[:6]
    with pm.Model() as model:
        pm.Normal("y", x := pm.Normal("x", shape=6), observed=y)
        pm.Deterministic("exceeding", (x > 1.5).sum())

    def log_odds(chances):
        counts = np.ones(1)
        for chance in chances:
            counts = np.convolve(counts, [1 - chance, chance])
        return np.log(counts[least:].sum() / counts[:least].sum())

    before, after = np.full(6, stats.norm.sf(1.5)), stats.norm.sf(1.5, y / 2, 0.5**0.5)
    assert_factor(model, f"exceeding >= {least}", log_odds(after) - log_odds(before))


@pytest.mark.parametrize(("width", "height"), [(1e-3, 10.0), (1e-5, 20.0)])
def test_a_plateau_is_found_or_flagged_beside_a_variable_that_is_dropped(width, height):
    def problem():
        with pm.Model() as model:
            pm.Normal("unused")
            pm.Normal("y", x := pm.Normal("x", 0, 10), 10, observed=0)
            pm.Potential("bump", pm.math.switch(abs(x - 7) < width, height, 0.0))
        share = np.diff(stats.norm.cdf([7 - width, 7 + width], 0, 50**0.5))[0]
        return model, stats.norm.logpdf(0, 0, 200**0.5) + np.log1p(share * np.expm1(height))

    for seed in range(3):
        switches.assert_right_or_flagged(problem, seed, 300_000, potentials={"bump": "likelihood"})
