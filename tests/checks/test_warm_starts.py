"""The later fits of a check start from its first, and must still be right and checked."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesodds as bo
from tests.engine.problems import log_quadrature
from tests.models.helpers import assert_right

CENTRES = np.linspace(0, 7, 8)


def located(centre):
    """One mode while the datum is near the prior's centre, and a second once it is far."""
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("mu", 0, 0.05), 0.05, observed=centre)
    return model


def fits(build, settings, **options):
    found = []

    def analysis(setting):
        found.append(bo.evidence(build(setting), cores=1))
        return bo.compare({"it": found[-1], "itself": found[-1]})

    bo.sensitivity(analysis, settings, random_seed=3, progressbar=False, **options)
    return found


def test_a_mode_that_the_first_fit_lacked_is_found():
    for centre, found in zip(CENTRES, fits(located, CENTRES), strict=True):
        assert_right(found, stats.cauchy.logpdf(centre, 0, 0.1))


def test_later_fits_take_fewer_evaluations_and_the_same_checks():
    def build(scale):
        with pm.Model() as model:
            pm.Binomial("y", 40, logit_p=pm.Normal("b", 0, scale), observed=31)
        return model

    scales = np.geomspace(0.5, 5, 8)
    found = fits(build, scales)
    first, *later = (each.steps.groupby("stage") for each in found)
    assert np.mean([s.evaluations.sum()["fit"] for s in later]) < first.evaluations.sum()["fit"]
    assert all(steps.size()["check"] == first.size()["check"] for steps in later)
    for scale, each in zip(scales, found, strict=True):

        def given(b, scale=scale):
            return stats.norm.logpdf(b, 0, scale) + stats.binom.logpmf(31, 40, 1 / (1 + np.exp(-b)))

        assert_right(each, log_quadrature(given, -4, 8))


def test_the_numbers_do_not_depend_on_the_workers():
    with pm.Model() as model:
        pm.Binomial("y", 40, logit_p=pm.Normal("b", 0, pm.Data("scale", 1.0)), observed=31)
    grid = {"scale": np.geomspace(0.5, 5, 8)}
    one, two = (
        bo.sensitivity(model, grid, statement="b > 1", n_jobs=n, random_seed=1, progressbar=False)
        for n in (1, 2)
    )
    logs = [each.bayes_factor("b > 1", over="otherwise").log for each in (one, two)]
    assert logs[0] == pytest.approx(logs[1], abs=1e-12)
