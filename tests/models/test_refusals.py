"""Models with no marginal likelihood get an error that names the variable and the way out."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from scipy.linalg import block_diag

import bayesodds as bo
from tests.models.helpers import T, evidence, model_b, model_of, observe
from tests.models.priors import PATH

ROWS = np.arange(5.0)


def shaped(variable, log_density):
    pm.Potential("c", log_density(variable))


def minibatch():
    observe(pm.Normal("m"), pm.Minibatch(ROWS, batch_size=2), name="v")


def simulator():
    def simulate(rng, m, size):
        return rng.normal(m, 1, size)

    pm.Simulator("v", simulate, pm.Normal("m"), epsilon=0.5, observed=ROWS)


REFUSED = {
    "Flat": (lambda: observe(pm.Flat("v")), "improper.*proper prior"),
    "HalfFlat": (lambda: observe(0, sigma=pm.HalfFlat("v")), "improper"),
    "dims Flat": (lambda: pmd.Flat("v"), "improper"),
    "flat start": (
        lambda: pm.GaussianRandomWalk("v", init_dist=pm.Flat.dist(), steps=3),
        "improper",
    ),
    "flat data": (lambda: pm.Flat("v", observed=1.0), "improper"),
    "flat, one bound": (
        lambda: shaped(pm.Flat("v"), lambda v: pt.switch(v > 0, 0, -np.inf)),
        "improper",
    ),
    "Jeffreys": (lambda: shaped(pm.HalfFlat("v"), lambda v: -pt.log(v)), "improper"),
    "flat, differences": (
        lambda: shaped(pm.Flat("v", shape=3), lambda v: -(pt.diff(v) ** 2)),
        "improper",
    ),
    "flat, slanted ridge": (
        lambda: shaped(pm.Flat("v", shape=2), lambda v: -((2.3 * v[0] + v[1]) ** 2)),
        "improper",
    ),
    "Potential outgrows prior": (lambda: shaped(pm.Normal("v"), lambda v: v**2), "improper"),
    "Potential cancels prior": (lambda: shaped(pm.Normal("v"), lambda v: v**2 / 2), "improper"),
    "custom constant": (lambda: pm.CustomDist("v", logp=pt.zeros_like), "improper"),
    "custom 1/x": (lambda: pm.CustomDist("v", logp=lambda v: -pt.log1p(abs(v))), "improper"),
    "custom 1/k": (
        lambda: pm.CustomDist("v", logp=lambda k: -pt.log1p(abs(k)), dtype="int64"),
        "improper",
    ),
    "Haldane": (
        lambda: pm.CustomDist("v", logp=lambda p: -pt.log(p * (1 - p)), transform=T.logodds),
        "improper",
    ),
    "second log": (lambda: pm.HalfNormal("v", transform=T.log), "chained.*default_transform="),
    "second logodds": (lambda: pm.Beta("v", 2, 2, transform=T.logodds), "chained"),
    "Censored": (lambda: pm.Censored("v", pm.Normal.dist(), -1, 1), "point masses"),
    "Hurdle": (lambda: pm.HurdleGamma("v", 0.7, 2, 1), "point masses"),
    "spike": (
        lambda: pm.Mixture("v", [0.5, 0.5], [pm.DiracDelta.dist(0.0), pm.Normal.dist()]),
        "point masses",
    ),
    "clipped": (
        lambda: pm.CustomDist("v", dist=lambda size: pm.Normal.dist(size=size).clip(0, 1)),
        "point masses",
    ),
    "bare Dirichlet": (
        lambda: pm.Dirichlet("v", [2, 2, 2], default_transform=None),
        "needs its default transform",
    ),
    "bare ZeroSumNormal": (
        lambda: pm.ZeroSumNormal("v", shape=3, default_transform=None),
        "needs its default transform",
    ),
    "ICAR, random sigma": (lambda: pm.ICAR("v", PATH, pm.LogNormal("s", 0, 0.3)), "sigma=1"),
    "ICAR, islands": (lambda: pm.ICAR("v", block_diag(PATH, PATH)), "2 pieces"),
    "CAR, lone node": (
        lambda: pm.CAR("v", np.zeros(5), block_diag(PATH, 0), 0.5, 1),
        "no neighbour",
    ),
    "Minibatch": (minibatch, "remove_minibatched_nodes"),
    "total_size": (
        lambda: pm.Normal("v", pm.Normal("m"), observed=ROWS, total_size=50),
        "rescaled likelihood",
    ),
    "Simulator": (simulator, "ABC"),
    "crossed bounds": (lambda: pm.Uniform("v", 0, pm.Normal("h")), "NaN at h = -"),
    "negative constant": (lambda: pm.Normal("v", 0, -1), "invalid parameters"),
    "dims Censored": (lambda: pmd.Censored("v", pmd.Normal.dist(), lower=0), "point masses"),
    "mixed supports": (
        lambda: pm.Mixture("v", [0.5, 0.5], pm.Uniform.dist([0, 2], [1, 3])),
        "default_transform=None",
    ),
    "too vague to measure": (
        lambda: pm.Normal("x", 1, tau=pm.Gamma("v", 0.001, 0.001), transform=T.log),
        "less vague",
    ),
    "NaN": (lambda: pm.CustomDist("v", logp=lambda v: -(v**2) + pt.sqrt(v)), "NaN at v = -"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", REFUSED)
def test_refusal_names_the_variable(case):
    build, reason = REFUSED[case]
    model = model_of(build)
    with pytest.raises(bo.UnsupportedModelError, match=reason) as caught:
        evidence(model, potentials={p.name: "prior" for p in model.potentials})
    assert "'v'" in str(caught.value)


def test_a_likelihood_that_is_nan_names_the_variable_and_a_point():
    def build():
        x = pm.Normal("x")
        pm.CustomDist("y", x, logp=lambda y, x: pt.log(x + 1) - (x + 1) * y, observed=1.0)

    with pytest.raises(bo.UnsupportedModelError, match=r"'y' is NaN at x = -[1-9]"):
        evidence(build)


def test_a_prior_with_no_mass():
    model = model_of(lambda: shaped(pm.HalfNormal("v"), lambda v: pt.switch(v < 0, 0, -np.inf)))
    with pytest.raises(bo.UnsupportedModelError, match=r"No point.*'c'"):
        evidence(model, potentials={"c": "prior"})


def test_a_flat_prior_is_not_saved_by_a_likelihood():
    model = model_of(lambda: shaped(pm.Flat("v"), lambda v: -(v**2)))
    with pytest.raises(bo.UnsupportedModelError, match="'v' has an improper"):
        evidence(model, potentials={"c": "likelihood"})


@pytest.mark.parametrize(
    ("potentials", "error", "message"),
    [
        (None, bo.UnsupportedModelError, r"potentials=\{'c': 'prior'\}.*\{'c': 'likelihood'\}"),
        ({"d": "prior"}, ValueError, "Unknown Potential 'd'"),
        ({"c": "priro"}, ValueError, "Did you mean 'prior'"),
        ("prior", TypeError, "must be a dict"),
    ],
)
def test_a_potential_needs_a_valid_role(potentials, error, message):
    with pytest.raises(error, match=message):
        evidence(lambda: shaped(pm.Normal("v"), lambda v: -(v**2)), potentials=potentials)


def test_what_is_not_a_model():
    with pytest.raises(TypeError, match="No model was given"):
        bo.evidence()
    with pytest.raises(TypeError, match="not str"):
        bo.evidence("model")
    with pytest.raises(ValueError, match="has no Potential"):
        evidence(model_b(), potentials={"c": "prior"})
