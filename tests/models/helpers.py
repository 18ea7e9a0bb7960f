"""Shorthands that the tests of models share."""

import numpy as np
import pymc as pm
from scipy import integrate

import bayesodds as bo
from bayesodds.api.audited import audit

T = pm.distributions.transforms
LOG_Z_B = -1.515512  # x ~ N(0, 1) and y ~ N(x, 1), with y = 1


def model_of(build, **options):
    with pm.Model(**options) as model:
        build()
    return model


def observe(x, y=1.0, name="y", sigma=1.0):
    return pm.Normal(name, x, sigma, observed=y)


def model_b(y=1.0, **options):
    return model_of(lambda: observe(pm.Normal("x", 0, 1, **options), y))


def source_of(model):
    return audit(model).source


def evidence(model, **options):
    model = model_of(model) if callable(model) else model
    return bo.evidence(model, **{"random_seed": 1, "progressbar": False, "cores": 1} | options)


def compare(models, **options):
    return bo.compare(models, **{"random_seed": 1, "progressbar": False, "cores": 1} | options)


def assert_right(found, truth):
    assert found.reliable
    assert found.mcse <= 0.01
    assert abs(found.log_marginal_likelihood - truth) <= 4 * found.mcse + 2e-6


def log_integral(function, low=-np.inf, high=np.inf):
    return np.log(integrate.quad(function, low, high)[0])
