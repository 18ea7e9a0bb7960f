"""Break the engine on purpose. The answer may be right or flagged, but not wrong and reliable."""

import warnings
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from scipy.sparse import csr_array

import bayesodds as bo
from bayesodds.api import source_checks
from bayesodds.engine import estimate
from bayesodds.engine.checks.identities import fault_in
from bayesodds.engine.estimators import importance
from bayesodds.model import simplify
from bayesodds.model.reduction import Reduction, exact_marginal
from bayesodds.model.target import Factors, Target
from bayesodds.sources.pymc import describe, standard
from bayesodds.sources.pymc.batch import elementwise
from tests.engine import problems, switches
from tests.models.helpers import assert_right, evidence, observe


@pytest.mark.parametrize(("switch", "problem"), switches.QUICK)
def test_without_an_aid_the_answer_is_right_or_flagged(switch, problem, monkeypatch):
    switch(monkeypatch)
    switches.assert_right_or_flagged(problem, seed=1, budget=1_000_000)


def failed(found):
    return [step.action for step in found.steps.itertuples() if step.outcome.startswith("failed")]


def flagged(model, message):
    with pytest.warns(bo.UnreliableEstimateWarning, match=message):
        found = evidence(model, max_evaluations=500_000)
    assert not found.reliable
    assert found.mcse == np.inf
    return found


def test_chains_find_the_modes_that_the_search_dropped(monkeypatch):
    switches.one_mode(monkeypatch)
    with warnings.catch_warnings(action="ignore", category=bo.UnreliableEstimateWarning):
        found = evidence(problems.two_signs()[0])
    assert "Gibbs chains from the draws" in failed(found)


@pytest.mark.parametrize(
    ("name", "problem", "error"),
    [
        ("_all_normal", problems.linear, lambda x: 0.02),
        ("_all_normal", problems.vague_normal_scale, lambda x: 0.02),
        ("_all_normal", problems.vague_normal_scale, lambda x: 0.1 * np.tanh(x[:, 0])),
        ("sum_discrete", problems.hidden_chain, lambda x: -0.02),
        ("integrate_conjugate", problems.conjugate_rates, lambda x: 0.02),
    ],
    ids=["a constant", "a constant beside a scale", "a tilt", "a constant in a sum", "in rates"],
)
def test_a_corrupt_reduction_is_caught_and_set_aside(name, problem, error, monkeypatch):
    def corrupt(whole):
        reduction = getattr(simplify, name)(whole)
        right = reduction.target
        wrong = replace(right, log_density=lambda x: right.log_density(x) + error(x))
        return replace(reduction, target=wrong)

    monkeypatch.setattr(simplify, "REWRITES", [(corrupt,)])
    model, truth = problem()
    found = evidence(model)
    assert "Held the simplified density against the original" in failed(found)
    assert_right(found, truth)


def test_a_corrupt_interpreter_is_caught(monkeypatch):
    monkeypatch.setitem(elementwise._FUNCTIONS, ps.Sin, lambda x: np.sin(x) + 0.05)
    found = flagged(lambda: observe(pt.sin(pm.Normal("x")), 2.0), "differs from PyTensor's")
    assert failed(found) == ["Held the interpreter against PyTensor"]


def test_a_corrupt_jacobian_is_caught(monkeypatch):
    def corrupt(graph, names, shapes):
        found = standard.standardised(graph, names, shapes)
        found.log_jacobians = {name: log + 0.01 for name, log in found.log_jacobians.items()}
        return found

    monkeypatch.setattr(describe, "standardised", corrupt)
    found = flagged(problems.spike_by_indicator()[0], "rewrite of the model changed")
    assert failed(found) == ["Held the rewritten density against the written one"]


def test_a_rewrite_with_the_wrong_scale_is_caught(monkeypatch):
    def corrupt(self, label):
        location, scale = self.parts
        return [location, 1.1 * scale]

    monkeypatch.setattr(standard.Standard, "chosen", corrupt)
    flagged(problems.spike_by_indicator()[0], "rewrite of the model changed")


@pytest.mark.parametrize(
    ("error", "message"),
    [(-0.5, "Plain Monte Carlo from the prior gives a higher"), (4, "exceeds the likelihood")],
)
def test_an_estimate_beyond_a_bound_is_caught(error, message, monkeypatch):
    def corrupt(log_weights):
        return importance.mean_weight(log_weights + error)

    monkeypatch.setattr(estimate, "mean_weight", corrupt)
    flagged(problems.one_rate()[0], message)


@pytest.mark.parametrize(("edge", "is_fault"), [(1.5, True), (9.0, False)])
def test_a_reduction_that_is_undefined_beside_its_mass_is_a_fault(edge, is_fault):
    def evaluate(x, smoothed):
        return np.where(x < edge, -(x**2) / 2, np.nan)

    rng, factors = np.random.default_rng(0), Factors(evaluate, csr_array([[True]]), 1)
    whole = Target(lambda x: -(x[:, 0] ** 2) / 2, None, None, np.zeros(1, dtype=int))
    target = exact_marginal(whole, whole.smooth, factors, 64)
    same = Reduction("Nothing", whole, target, None, lambda x, rng: (x, whole.log_density(x)))
    assert target.log_density(np.array([[10.0]])) == -np.inf
    draws = rng.standard_normal((64, 1))
    fault = fault_in([same], draws[draws[:, 0] < edge], rng)
    assert ("at the edge" in (fault or "")) == is_fault


def test_a_comparison_that_no_draw_allows_is_not_called_passed(monkeypatch):
    monkeypatch.setattr(source_checks, "reference_log_density", lambda density, point: np.nan)
    steps = evidence(problems.one_rate()[0]).steps.set_index("action")["outcome"]
    assert steps["Held the interpreter against PyTensor"].startswith("skipped")


def test_an_error_too_large_to_trust_is_a_problem(monkeypatch):
    def imprecise(log_weights):
        return importance.mean_weight(log_weights)[0], 0.3

    monkeypatch.setattr(estimate, "mean_weight", imprecise)
    flagged(problems.one_rate()[0], "before the error was small enough to trust")
