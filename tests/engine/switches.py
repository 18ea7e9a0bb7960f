"""Take one of the engine's aids away, to see whether its checks notice what is then missed."""

import warnings

import numpy as np

import bayesodds as bo
from bayesodds.engine import integrate, routes
from bayesodds.engine.proposals import modes, tails
from bayesodds.model import simplify
from bayesodds.sources.pymc import describe
from tests.engine import problems
from tests.models.helpers import evidence


def _without(patch, *rewrites):
    left = [tuple(each for each in entry if each not in rewrites) for entry in simplify.REWRITES]
    assert left != simplify.REWRITES
    patch.setattr(simplify, "REWRITES", left)


def no_standard_draws(patch):
    patch.setattr(describe, "standardisable", lambda *_: ())


def no_algebra(patch):
    _without(patch, simplify._all_normal, simplify._local_normal)


def no_conjugacy(patch):
    patch.setattr(simplify, "integrate_conjugate", lambda _: None)


def no_elimination(patch):
    _without(patch, simplify.sum_discrete)


def no_simplification(patch):
    no_standard_draws(patch)
    patch.setattr(simplify, "REWRITES", [])


def no_series(patch):
    patch.setattr(routes.Series, "of", lambda _: None)


def no_parts(patch):
    patch.setattr(integrate, "independent_parts", lambda _: [])


def one_mode(patch):
    def heaviest(*arguments):
        found = modes.find_modes(*arguments)
        mixture = found.mixture
        return modes.Modes(mixture and mixture[np.argsort(-mixture.log_weights)[:1]], found.starts)

    patch.setattr(routes, "find_modes", heaviest)
    patch.setattr(tails, "_ridges", lambda target, fit, starts: starts)


QUICK = [
    (no_standard_draws, problems.vague_normal_scale),
    (no_standard_draws, problems.spike_by_indicator),
    (no_standard_draws, problems.spike_by_mixture),
    (no_algebra, problems.vague_normal_scale),
    (no_algebra, problems.spike_by_indicator),
    (no_conjugacy, problems.conjugate_rates),
    (no_elimination, problems.spike_by_indicator),
    (no_elimination, problems.rare_interaction),
    (no_elimination, problems.hidden_chain),
    (no_simplification, problems.spike_by_mixture),
    (no_series, problems.outlier_in_a_series),
    (no_parts, problems.separate_pairs),
    (one_mode, problems.two_signs),
    (one_mode, problems.separate_pairs),
]
SLOW = [
    (no_standard_draws, problems.vague_laplace_scale),
    (no_simplification, problems.vague_normal_scale),
    (no_simplification, problems.spike_by_indicator),
    (one_mode, problems.outlier_in_a_series),
]


def assert_right_or_flagged(problem, seed, budget, **options):
    model, truth = problem()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bo.UnreliableEstimateWarning)
        found = evidence(
            model, random_seed=seed, max_evaluations=budget, max_seconds=None, **options
        )
    assert any(found.steps.stage == "estimate"), "the budget is too small to tell"
    if found.reliable:
        assert found.mcse < 0.1
        error = found.log_marginal_likelihood - truth
        assert abs(error) <= 5 * found.mcse + 2e-6, f"{error:+.3f} ± {found.mcse:.3f}, and reliable"
    else:
        assert found.problems
        assert found.mcse == np.inf
