"""Which route a model takes. Another would often be right too, and so hide a broken one."""

import re

import numpy as np
import pytest

from analysis.cases import load_cases
from bayesodds.engine.proposals.sparse_normal import SparseNormal
from bayesodds.engine.routes import Routes
from tests.engine import problems
from tests.models.helpers import assert_right, evidence, source_of

ROUTES = [
    (problems.linear, "exact", ["Integrated 3 normal coordinates by algebra"]),
    (problems.hidden_chain, "exact", ["Summed over 16 discrete coordinates by elimination"]),
    (problems.markov_chain, "exact", ["Summed over 16 discrete coordinates by elimination"]),
    (problems.spike_by_indicator, "exact", ["standard draws", "5 normal", "5 discrete"]),
    (problems.spike_by_mixture, "exact", ["standard draws", "5 normal", "5 discrete"]),
    (problems.vague_normal_scale, "importance", ["standard draws", "8 normal", "in 1 dim"]),
    (problems.separate_pairs, "importance", ["independent parts", *["in 2 dimensions"] * 4]),
    (problems.conjugate_rates, "importance", ["20 conjugate coordinates", "in 1 dim"]),
    (problems.ordered_changes, "exact", ["3 conjugate coordinates", "2 discrete coordinates"]),
    (problems.pooled_rates, "importance", ["a quadrature for each of 20 "]),
    (problems.pooled_pairs, "importance", ["16 independent blocks of 2"]),
    (problems.five_heavy_effects, "importance", ["standard draws", "5 independent blocks of 2"]),
    (problems.counts_in_a_series, "importance", ["a sparse normal for 30 "]),
    (problems.squared_series, "importance", ["a series of 40 coordinates filtered"]),
    (problems.repeated_rows, "importance", ["Merged rows", "in 1 dimension$"]),
    (problems.repeated_ratings, "importance", ["Merged rows", "in 1 dimension$"]),
    (problems.zero_sum_effects, "importance", ["standard draws", "6 normal", "in 1 dim"]),
    (problems.soft_sum, "importance", ["a sparse normal for 300 "]),
    (problems.two_signs, "importance", [r"mixture of \d+ in 3 dimensions$"]),
]


def actions(found):
    return [step.action for step in found.steps.itertuples() if step.stage in ("simplify", "fit")]


@pytest.fixture
def general(monkeypatch):
    """The calls of the general route, whose steps read like those of a plain mixture."""
    calls, route = [], Routes.general
    monkeypatch.setattr(Routes, "general", lambda *given: calls.append(given) or route(*given))
    return calls


@pytest.mark.parametrize(
    ("problem", "method", "patterns"), ROUTES, ids=[row[0].__name__ for row in ROUTES]
)
def test_a_model_takes_its_route_and_no_other(problem, method, patterns, general):
    model, truth = problem()
    found = evidence(model)
    assert_right(found, truth)
    assert (found.method, found.mcse == 0) == (method, method == "exact")
    assert len(actions(found)) == len(patterns), actions(found)
    assert all(map(re.search, patterns, actions(found))), actions(found)
    assert not [step for step in found.steps.itertuples() if step.outcome.startswith("failed")]
    assert not general


def test_discrete_coordinates_that_cannot_be_summed_take_the_general_route(general):
    model, truth = problems.sum_of_indicators()
    found = evidence(model)
    assert_right(found, truth)
    assert general
    assert "in 30 dimensions" in actions(found)[0]


def test_a_long_count_with_one_peak_is_held_as_a_real_number():
    model, truth = problems.unknown_total()
    found = evidence(model)
    assert_right(found, truth)
    assert actions(found)[0] == "Held 1 long count in real coordinates"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_probit_is_concave_although_its_slopes_lose_their_digits_far_out():
    (turtles,) = load_cases(names=["turtles_random"])
    normal = SparseNormal.of(source_of(turtles.build()).describe().target)
    assert all(map(normal.is_concave, np.random.default_rng(0).spawn(40)))
