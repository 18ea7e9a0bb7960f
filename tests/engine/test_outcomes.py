"""A result says what ran, and how far it can be trusted."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesodds as bo
from bayesodds.engine.estimators.moves import Kernel
from bayesodds.engine.run import Run
from tests.engine import problems
from tests.models.helpers import assert_right, evidence


@pytest.mark.parametrize("method", ["auto", "importance", "bridge", "smc"])
def test_a_named_method_runs_and_a_result_names_only_what_ran(method, monkeypatch):
    y, moves, move = np.linspace(-2, 2, 20), [], Kernel.move
    monkeypatch.setattr(Kernel, "move", lambda k, *rest: moves.append(k.beta) or move(k, *rest))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=20), observed=y)
    found = evidence(model, method=method)
    assert_right(found, stats.norm.logpdf(y, 0, 2**0.5).sum())
    assert found.method == ("exact" if method == "auto" else method)
    assert any(0 < beta < 1 for beta in moves) == (method == "smc")
    named = {
        name for name in ("importance", "bridge", "smc") if name in f"{found}{found.steps.to_csv()}"
    }
    assert named == {method} - {"auto"}


@pytest.mark.parametrize("problem", [problems.one_rate, problems.vague_normal_scale])
def test_chains_share_no_draws_and_agree(problem):
    posterior = evidence(problem()[0]).idata.posterior
    chains = posterior["rate" if "rate" in posterior else "scale"].to_numpy()
    own = [np.unique(chain[chain > 0]) for chain in chains]
    assert len(np.unique(np.concatenate(own))) == sum(map(len, own))
    assert az.rhat(chains) < 1.01


def test_a_run_that_meets_its_target_has_nothing_to_add():
    model, truth = problems.one_rate()
    found = evidence(model)
    assert_right(found, truth)
    assert found.problems == found.notes == ()


@pytest.mark.filterwarnings("error::bayesodds.UnreliableEstimateWarning")
def test_a_run_that_passes_its_checks_short_of_the_target_is_reliable_with_a_note():
    model, truth = problems.one_rate()
    found = evidence(model, target_mcse=1e-9, max_evaluations=200_000)
    assert found.reliable
    assert "less precise than asked" in found.notes[0]
    assert abs(found.log_marginal_likelihood - truth) < 4 * found.mcse < 0.04
    assert found.diagnostics["evaluations"] <= 200_000


def test_an_unfinished_run_claims_no_estimate_error_or_draws():
    with pytest.warns(bo.UnreliableEstimateWarning, match="budget ran out"):
        found = evidence(problems.two_signs()[0], max_evaluations=50)
    assert not found.reliable
    assert np.isnan(found.log_marginal_likelihood)
    assert (found.mcse, found.idata) == (np.inf, None)


@pytest.mark.filterwarnings("ignore::bayesodds.UnreliableEstimateWarning")
@pytest.mark.parametrize("budget", [50, 2000, 30_000])
@pytest.mark.parametrize("statement", ["beta > 1", "beta == 1", "wait[0] > wait[1] > wait[2]"])
def test_a_hypothesis_keeps_to_one_budget_over_all_its_integrals(statement, budget, monkeypatch):
    runs, start = [], Run.__init__
    monkeypatch.setattr(
        Run, "__init__", lambda run, *a, **k: runs.append(run) or start(run, *a, **k)
    )
    options = {"target_mcse": 1e-5, "random_seed": 1, "progressbar": False, "cores": 1}
    model = problems.pooled_rates()[0]
    result = bo.hypothesis(statement, model=model, max_evaluations=budget, **options)
    assert runs
    assert sum(run.evaluations for run in runs) <= budget
    assert "max_evaluations" in " ".join([*result.problems, *result.notes])
