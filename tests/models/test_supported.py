"""Ordinary models need no correction, and get the evidence that algebra gives."""

import warnings

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
from scipy import special, stats
from scipy.stats import norm

from bayesodds.api.audited import audit
from bayesodds.api.options import Options
from tests.models.helpers import (
    LOG_Z_B,
    assert_right,
    evidence,
    log_integral,
    model_b,
    model_of,
    observe,
)
from tests.models.priors import COV, NORMALISED, X, kernel

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def log_shared_mean(y, prior_sd=1.0):
    return stats.multivariate_normal(cov=np.eye(len(y)) + prior_sd**2).logpdf(y)


@pytest.mark.filterwarnings("ignore:SplineWrapper")
@pytest.mark.parametrize("prior", NORMALISED)
def test_a_prior_with_no_data_integrates_to_one(prior):
    model = model_of(NORMALISED[prior])
    found = evidence(model)
    assert_right(found, 0.0)
    assert not found.corrections
    assert not found.notes
    # That answer may rest on the audit's word, so integrate the density itself too.
    options = Options(cores=1, progressbar=False, target_mcse=0.02)
    with options.session(np.random.default_rng(1)) as session:
        integral = session.integrate(audit(model).density.target)
    assert integral.mcse <= 0.02
    assert abs(integral.log) <= 4 * integral.mcse + 1e-6


def test_a_custom_sampler_that_does_not_follow_its_density_changes_nothing():
    def build():
        x = pm.CustomDist(
            "x",
            logp=lambda x: pm.logp(pm.Normal.dist(), x),
            random=lambda rng, size: rng.normal(0.3, 1, size),
        )
        observe(x, sigma=10)

    assert_right(evidence(build), norm.logpdf(1, 0, np.hypot(1, 10)))


def beta_binomial():
    pm.Binomial("y", 10, pm.Uniform("p"), observed=2)


def rows_of_counts():
    pm.Multinomial("y", 4, pm.Dirichlet("p", np.ones((2, 3))), observed=[[1, 1, 2], [4, 0, 0]])


def zero_sum_rows():
    observe(pm.ZeroSumNormal("x", shape=(2, 3)), np.array([[1.0, 0, 2], [0, -1, 0]]))


def rows_of_vectors():
    pm.MvNormal("y", pm.Normal("x", shape=2), COV, observed=[[1.0, 0], [1, 2], [0, 2]])


def correlation():
    root = pm.LKJCorr("r", n=2, eta=2)
    pm.MvNormal("y", np.zeros(2), chol=root, observed=[1.0, 1.5])


def labelled_mean():
    pm.modelcontext(None).add_coord("row", ["a", "b"])
    y = pmd.as_xtensor(np.array([1.0, 2.0]), dims=("row",))
    pmd.Normal("y", pmd.Normal("x"), 1, observed=y)


def nested():
    with pm.Model("a"), pm.Model("b"):
        observe(pm.Normal("x"))


def missing_counts():
    pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, np.nan])


def missing_element():
    pm.MvNormal("y", pm.Normal("x") * np.ones(2), COV, observed=[1.0, np.nan])


def gaussian_process():
    pm.gp.Marginal(cov_func=kernel()).marginal_likelihood("y", X, X[:, 0], sigma=0.5, jitter=0)


def sparse_gaussian_process():
    process = pm.gp.MarginalApprox(cov_func=kernel(), approx="FITC")
    process.marginal_likelihood("y", X, X, X[:, 0], sigma=0.5, jitter=1e-10)


def log_correlation(r):
    return stats.multivariate_normal(cov=[[1, r], [r, 1]]).pdf([1, 1.5]) * 0.75 * (1 - r**2)


LOG_GP = stats.multivariate_normal(cov=np.exp(-((X - X.T) ** 2) / 0.18) + np.eye(4) / 4).logpdf(
    X[:, 0]
)
WITH_DATA = {
    "initval": (model_b(initval=3), LOG_Z_B),
    "far data": (lambda: observe(pm.Normal("x", 0, 0.5), 100, sigma=0.5), -10000.572365),
    "positive": (lambda: observe(pm.Normal("x", 0, 0.01), 0, sigma=0.01), 3.339658),
    "unused": (lambda: (observe(pm.Normal("x")), pm.Normal("unused", shape=50)), LOG_Z_B),
    "constants": (beta_binomial, -2.397895),
    "discrete": (lambda: observe(3 * pm.Bernoulli("z", 0.5)), -1.910672),
    "unbounded count": (
        lambda: pm.Binomial("y", pm.Poisson("n", 6), 0.5, observed=2),
        stats.poisson(3).logpmf(2),
    ),
    "Dirichlet rows": (rows_of_counts, -2 * np.log(15)),
    "zero-sum rows": (
        zero_sum_rows,
        stats.multivariate_normal(cov=2 * np.eye(3) - 1 / 3).logpdf([[1, 0, 2], [0, -1, 0]]).sum(),
    ),
    "MvNormal rows": (
        rows_of_vectors,
        stats.multivariate_normal(
            cov=np.kron(np.eye(3), COV) + np.kron(np.ones((3, 3)), np.eye(2))
        ).logpdf([1, 0, 1, 2, 0, 2]),
    ),
    "LKJ": (correlation, log_integral(log_correlation, -0.9999, 0.9999)),
    "truncated": (
        lambda: observe(pm.Truncated("x", pm.Normal.dist(), lower=0)),
        -1.096473,
    ),
    "truncated Gamma": (
        lambda: observe(pm.Truncated("x", pm.Gamma.dist(2, 1), upper=2)),
        log_integral(lambda x: x * np.exp(-x) * norm.pdf(1, x), 0, 2) - stats.gamma(2).logcdf(2),
    ),
    "censored data": (
        lambda: pm.Censored("y", pm.Normal.dist(pm.Normal("x")), None, 1, observed=1.0),
        norm.logsf(2**-0.5),
    ),
    "hurdle data": (
        lambda: pm.HurdleGamma("y", pm.Uniform("psi"), 2, 1, observed=[0, 1.0]),
        special.betaln(2, 2) - 1,
    ),
    "random walk": (
        lambda: observe(pm.GaussianRandomWalk("x", init_dist=pm.Normal.dist(), steps=2)[-1]),
        norm.logpdf(1, 0, 2),
    ),
    "no rows": (lambda: observe(pm.Normal("x"), np.empty(0)), 0.0),
    "dims": (labelled_mean, log_shared_mean([1, 2])),
    "nested": (nested, LOG_Z_B),
    "missing": (lambda: observe(pm.Normal("x"), [1, np.nan, 2]), log_shared_mean([1, 2])),
    "missing positive": (
        lambda: pm.Gamma("y", 2, pm.Gamma("rate", 3, 1), observed=[1, np.nan]),
        stats.betaprime(2, 3).logpdf(1),
    ),
    "missing count": (missing_counts, stats.nbinom(2, 0.5).logpmf(3)),
    "missing element": (missing_element, LOG_Z_B),
    "missing, truncated": (
        lambda: pm.Truncated("y", pm.Exponential.dist(2), lower=1, observed=[2, np.nan]),
        np.log(2) - 2,
    ),
    "Gaussian process": (gaussian_process, LOG_GP),
    "sparse Gaussian process": (sparse_gaussian_process, LOG_GP),
}


@pytest.mark.parametrize("case", WITH_DATA)
def test_evidence_with_data(case):
    build, truth = WITH_DATA[case]
    model = model_of(build) if callable(build) else build
    with warnings.catch_warnings(action="error"):
        found = evidence(model)
    assert_right(found, truth)
    assert not found.corrections


def test_no_parameter_is_exact():
    found = evidence(lambda: observe(0.0))
    assert (found.method, found.mcse) == ("exact", 0)
    assert found.log_marginal_likelihood == pytest.approx(norm.logpdf(1))


def test_set_data_between_calls():
    with pm.Model() as model:
        y = pm.Data("data", [1.0])
        pm.Normal("y", pm.Normal("x"), observed=y, shape=y.shape)
    before = evidence(model)
    pm.set_data({"data": [1.0, 2.0, 4.0]}, model=model)
    after = evidence(model)
    assert_right(before, LOG_Z_B)
    assert_right(after, log_shared_mean([1, 2, 4]))
    assert (before.data.count, after.data.count) == (1, 3)
    assert before.idata.observed_data["y"].size == 1


def test_a_variable_added_between_calls_is_audited():
    model = model_b()
    evidence(model)
    with model:
        pm.Flat("later")
    with pytest.raises(ValueError, match="'later'"):
        evidence(model)


def test_do_fixes_a_parameter_and_observe_adds_its_density():
    assert_right(evidence(pm.do(model_b(), {"x": 0.5})), norm.logpdf(0.5))
    assert_right(evidence(pm.observe(model_b(), {"x": 0.5})), 2 * norm.logpdf(0.5))


def test_a_nested_model_stands_for_its_root():
    with pm.Model():
        x = pm.Normal("x")
        with pm.Model("child") as child:
            observe(x)
    assert_right(evidence(child), LOG_Z_B)


def test_float32_keeps_its_accuracy_on_many_rows():
    y = np.random.default_rng(0).normal(size=100_000).astype("float32")
    with pytensor.config.change_flags(floatX="float32"):
        found = evidence(lambda: observe(pm.Normal("x"), y))
    y, n = y.astype(float), len(y)
    assert_right(found, norm.logpdf(y).sum() + y.sum() ** 2 / (n + 1) / 2 - np.log(n + 1) / 2)
    assert "float32" in found.notes[0]


@pytest.mark.filterwarnings("ignore:Initial distribution not specified")
@pytest.mark.parametrize(
    "series", [lambda: pm.GaussianRandomWalk("x", steps=2), lambda: pm.AR("x", [0.5], steps=2)]
)
def test_the_default_start_of_a_series_is_noted(series):
    assert "Normal(0, 100)" in evidence(series).notes[0]


def test_a_vague_hyperprior_is_not_mistaken_for_an_invalid_one():
    model = model_of(lambda: observe(pm.Normal("x", 0, tau=pm.Gamma("tau", 0.001, 0.001))))
    assert not evidence(model, target_mcse=0.05).corrections


def test_the_model_is_not_changed():
    model = model_of(lambda: pm.VonMises("y", pm.VonMises("t", 3, 2, initval=1), 4, observed=3))
    parts = (model.named_vars, model.rvs_to_transforms, model.rvs_to_initial_values)
    before = [dict(part) for part in parts]
    evidence(model)
    assert [dict(part) for part in parts] == before


def test_a_density_that_overflows_far_out_counts_as_zero_there():
    density = audit(model_of(NORMALISED["StickBreakingWeights 3"])).density
    assert (density.log_density(400 * np.vstack([np.eye(3), -np.eye(3)])) < -100).all()


def test_the_gradient_of_a_product_with_a_zero_in_it():
    density = audit(model_of(lambda: observe(pm.Normal("x", shape=3).prod()))).density
    gradient = density.logp_and_grad(np.array([[0.0, 2, 3], [1, 2, 3]]))[1]
    np.testing.assert_allclose(gradient, [[6, -2, -3], [-31, -17, -13]])


def test_a_correlation_with_labelled_dims():
    y = np.random.default_rng(0).normal(size=(7, 2))
    with pm.Model(coords={"a": range(2), "b": range(2), "row": range(7)}) as model:
        factor = pmd.LKJCorr("factor", eta=2, core_dims=("a", "b"))
        mean, rows = pmd.as_xtensor(np.zeros(2), dims=("a",)), pmd.as_xtensor(y, dims=("row", "a"))
        pmd.MvNormal("y", mean, chol=factor, core_dims=("a", "b"), observed=rows, dims=("row", "a"))

    def joint(rho):
        likelihood = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).pdf(y).prod()
        return 0.75 * (1 - rho**2) * likelihood / norm.pdf(y).prod()

    assert_right(evidence(model), log_integral(joint, -0.9999, 0.9999) + norm.logpdf(y).sum())
