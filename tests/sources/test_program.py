"""The batched NumPy program against PyTensor's own evaluation, one point at a time."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

from analysis.cases import load_cases
from bayesodds.sources.pymc.density import Density
from bayesodds.sources.pymc.graph import ModelGraph
from bayesodds.sources.pymc.program import Program
from bayesodds.sources.pymc.rewrites import stabilised, summed, with_gradients

PYTHON = pytensor.compile.Mode(linker="py", optimizer="minimum_compile")
RNG = np.random.default_rng(0)
COLUMN, TABLE = RNG.normal(size=40), RNG.normal(size=(40, 4))
GROUPS = RNG.integers(4, size=40)


@pytest.fixture(autouse=True)
def no_compiler():
    """Inner graphs take the default mode, which would compile each of them for seconds."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def positive_definite(v, n):
    return pt.exp(-(v[0] ** 2 + 0.1) * np.subtract.outer(COLUMN[:n], COLUMN[:n]) ** 2) + np.eye(n)


def recursion(v, m, k):
    return pytensor.scan(
        lambda x, before, last, weight: pt.tanh(weight * last - 0.3 * before + x),
        sequences=[COLUMN[:9]],
        outputs_info=[{"initial": v[:2], "taps": [-2, -1]}],
        non_sequences=[v[3]],
        return_updates=False,
    )


# Each is a function of a vector of 4, a 3 x 4 matrix and three integers below 3.
GRAPHS = {
    "predictor": lambda v, m, k: ((v[0] + v[1] * COLUMN + v[2] * COLUMN**2 + v[GROUPS]) ** 2).sum(),
    "scaled sum": lambda v, m, k: (-v[0] * pt.exp(TABLE @ v) * COLUMN / v[1]).sum(),
    "partial sums": lambda v, m, k: (m * v).sum(0) * m.max(0) + m.prod(0) + m.cumsum(1)[1],
    "reshaping": lambda v, m, k: pt.concatenate([m.T.ravel(), v[::-1], COLUMN[:2]]).reshape((6, 3)),
    "products": lambda v, m, k: (m @ m.T @ m @ TABLE.T)[1] + (v[:, None] @ COLUMN[None]).sum(0),
    "square products": lambda v, m, k: positive_definite(v, 6) @ positive_definite(v[1:], 6),
    "varying index": lambda v, m, k: v[k].sum() * m[k] + m[:, k].sum() + m[k, k[::-1]].sum(),
    "varying write": lambda v, m, k: m[k].inc(v) * v[k[0]].set(m[0, 0]),
    "fixed write": lambda v, m, k: v[[0, 0, 2]].inc(m[:, 0]) + m[[0, 2], 1:].set(v[1:]),
    "mask": lambda v, m, k: (TABLE @ v)[COLUMN > 0],
    "varying shape": lambda v, m, k: v[: k[0] + 1].sum() + m[m > 0].sum(),
    "branches": lambda v, m, k: pt.switch(COLUMN > 0, -pt.softplus(-TABLE @ v), pt.sigmoid(v[0])),
    "logistic": lambda v, m, k: pt.softplus(np.tile(TABLE, (30, 1)) @ v).sum() / 1000,
    "outer products": lambda v, m, k: (v[0] * TABLE[:, :, None] * pt.sin(TABLE * v)[:, None]).sum(
        0
    ),
    "special": lambda v, m, k: (
        pt.gammaln(v**2 + 1) + pt.erfc(v) + pt.log1mexp(-(v**2)) + v.clip(0, 1)
    ),
    "softmax": lambda v, m, k: pt.special.log_softmax(m, axis=0) + pt.logsumexp(m, 1)[:, None],
    "series": lambda v, m, k: pt.gammainc(v**2 + 0.5, 1.3) + pt.betainc(v**2 + 0.5, 2.0, 0.4),
    "small cholesky": lambda v, m, k: pt.linalg.solve_triangular(
        pt.linalg.cholesky(positive_definite(v, 4)), m.T, lower=True
    ),
    "large cholesky": lambda v, m, k: pt.linalg.solve_triangular(
        pt.linalg.cholesky(positive_definite(v, 20), lower=False), TABLE[:20] * v, lower=False
    ),
    "stacked solves": lambda v, m, k: pt.linalg.solve_triangular(
        pt.linalg.cholesky(positive_definite(v, 4)), TABLE - v, lower=True, b_ndim=1
    ),
    "no rule": lambda v, m, k: pt.linalg.det(positive_definite(v, 3)) + pt.sort(v),
    "scan": recursion,
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_gradients_agree_with_pytensor(name):
    v, m = pt.tensor("v", shape=(4,)), pt.tensor("m", shape=(3, 4))
    k = pt.tensor("k", shape=(3,), dtype="int64")
    value = GRAPHS[name](v, m, k)
    outputs = [value, *pytensor.grad(pt.sin(value).sum(), [v, m], disconnected_inputs="ignore")]
    rng = np.random.default_rng(1)
    points = rng.normal(size=(5, 4)), rng.normal(size=(5, 3, 4)), rng.integers(3, size=(5, 3))

    found = Program(dict(zip([v, m, k], (p[0] for p in points), strict=True)), outputs)(*points)

    one = pytensor.function([v, m, k], outputs, mode=PYTHON, on_unused_input="ignore")
    expected = zip(*(one(*point) for point in zip(*points, strict=True)), strict=True)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("name", GRAPHS)
def test_single_precision_is_near_double(name):
    v, m = pt.tensor("v", shape=(4,)), pt.tensor("m", shape=(3, 4))
    k = pt.tensor("k", shape=(3,), dtype="int64")
    value = GRAPHS[name](v, m, k)
    rng = np.random.default_rng(1)
    *points, keys = (
        rng.normal(size=(5, 4)),
        rng.normal(size=(5, 3, 4)),
        rng.integers(3, size=(5, 3)),
    )
    program = Program({v: points[0][0], m: points[1][0], k: keys[0]}, [value])
    (rough,) = program.quickly(*(each.astype(np.float32) for each in points), keys)
    (exact,) = program(*points, keys)
    assert rough.dtype == (np.float64 if name == "varying shape" else np.float32)
    np.testing.assert_allclose(rough, exact, atol=1e-3 * np.abs(exact).max())


def test_an_infinity_that_is_added_to_one_element_leaves_the_others():
    x, points = pt.dvector("x"), np.array([[1, -np.inf, 2]])
    (found,) = Program({x: np.zeros(3)}, [pt.zeros(2)[[0, 1, 0]].inc(x)])(points)
    np.testing.assert_equal(found, [[3, -np.inf]])


def test_a_point_that_overflows_single_precision_is_done_again_in_double():
    x, points = pt.dscalar("x"), np.array([1, 200, -200], dtype=np.float32)
    with np.errstate(all="ignore"):
        (found,) = Program({x: 0.0}, [pt.log(3 * pt.exp(x))]).quickly(points)
    np.testing.assert_allclose(found, points + np.log(3), rtol=1e-6)


@pytest.mark.parametrize("size", [0.05, 2.0, 400.0])
def test_slopes_in_the_shapes_of_incomplete_functions_agree_with_quadrature(size):
    """The slope of a log cdf is the mean of the score below the limit."""
    a, gamma, beta = pt.dscalar("a"), stats.gamma(size), stats.beta(size, size)
    totals = pt.log(pt.gammainc(a, size)), pt.log(pt.betainc(a, size, 0.5))
    found = [
        Program({a: 1.0}, with_gradients(each, [a]))(np.array([size]))[1][0] for each in totals
    ]
    expected = [
        integrate.quad(lambda u, d=d: np.log(d.ppf(u)), 1e-12, d.cdf(top))[0] / d.cdf(top) - mean
        for d, top, mean in (
            (gamma, size, special.digamma(size)),
            (beta, 0.5, special.digamma(size) - special.digamma(2 * size)),
        )
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_sigmoid_that_is_kept_off_its_ends_has_an_exact_log():
    x = pt.dvector("x")
    p = pt.switch(pt.eq(p := pt.sigmoid(x), 0), 1e-16, p)
    p = pt.switch(pt.eq(p, 1), 1 - 1e-16, p)
    points = np.array([[-3.0, 30, 60]])
    (found,) = Program({x: points[0]}, stabilised([pt.log1p(-p)]))(points)
    np.testing.assert_allclose(found, special.log_expit(-points), rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "varying shape"])
def test_taking_factors_out_of_a_sum_keeps_its_value(name):
    v, m = pt.tensor("v", shape=(4,)), pt.tensor("m", shape=(3, 4))
    k = pt.tensor("k", shape=(3,), dtype="int64")
    term = -0.5 * ((GRAPHS[name](v, m, k) - v[0]) / v[1]) ** 2 - v[2]
    point = {v: np.array([0.3, 1.2, -0.7, 0.5]), m: TABLE[:3], k: np.array([2, 0, 2])}
    (found,) = Program(point, [summed(*stabilised([term]))])(*(p[None] for p in point.values()))
    expected = term.sum().eval(point, mode=PYTHON, on_unused_input="ignore")
    assert found[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    "case", [c for c in load_cases() if c.name != "two_models_m0"], ids=lambda case: case.name
)
def test_density_of_each_case_agrees_with_pymc(case):
    model = case.build()
    graph = ModelGraph.of(model)
    density = Density.of(graph)
    x = density.draw_starts(2, np.random.default_rng(0))
    x = np.where(density.target.smooth, np.tanh(x), x)
    logp = model.compile_logp(mode=pytensor.compile.Mode(linker="py", optimizer="stabilize"))
    values = density.layout.split(x)
    expected = [logp({graph.values[n].name: v[i] for n, v in values.items()}) for i in range(2)]
    np.testing.assert_allclose(density.log_density(x), expected, rtol=1e-7)
    np.testing.assert_allclose(density.logp_and_grad(x)[0], expected, rtol=1e-7)


def test_random_variables_are_drawn_independently_given_their_parents():
    scale = pm.Gamma.dist(3, 1)
    pair = pm.Normal.dist(0, scale, shape=2)
    other = pm.Normal.dist(0, scale)
    scales, pairs, others = Program({}, [scale, pair, other])(
        size=4000, rng=np.random.default_rng(2)
    )
    standard = np.column_stack([pairs, others]) / scales[:, None]
    assert stats.kstest(scales, stats.gamma(3).cdf).pvalue > 1e-4
    assert stats.kstest(standard.ravel(), stats.norm.cdf).pvalue > 1e-4
    np.testing.assert_allclose(np.corrcoef(standard.T), np.eye(3), atol=0.07)


def test_new_data_and_second_calls_rewrite_no_graph(monkeypatch):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Data("data", [1.0]))
    first = Density.of(ModelGraph.of(model))
    first.logp_and_grad(np.zeros((1, 1)))
    assert Density.of(ModelGraph.of(model)) is first

    monkeypatch.delattr("bayesodds.sources.pymc.rewrites.rewrite_graph")
    pm.set_data({"data": [2.0, 3.0]}, model=model)
    value, gradient = Density.of(ModelGraph.of(model)).logp_and_grad(np.zeros((1, 1)))
    assert value[0] == pytest.approx(stats.norm.logpdf([0, 2, 3]).sum())
    assert gradient[0, 0] == pytest.approx(5)
    assert first.log_density(np.zeros((1, 1)))[0] == pytest.approx(stats.norm.logpdf([0, 1]).sum())
