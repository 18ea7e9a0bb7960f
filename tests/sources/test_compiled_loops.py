"""Long loops run in a compiled kernel, and must give what PyTensor gives."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayesodds.sources.pymc.batch import loops
from bayesodds.sources.pymc.batch.compiled import CompiledLoop
from bayesodds.sources.pymc.program import Program
from tests.engine.problems import log_quadrature
from tests.models.helpers import assert_right, evidence

STEPS = 30
rng = np.random.default_rng(0)
SERIES, CHOICES = rng.normal(size=STEPS), rng.integers(-3, 3, STEPS)

# Each takes a number and a choice from the data, the two last states, and a 3 x 3 matrix.
BODIES = {
    "arithmetic": lambda x, k, a, b, m: (b - a * x) / (3 + b**2) - pt.sqrt(1 + a**4) / 9 + m[0],
    "library": lambda x, k, a, b, m: (
        (pt.sin(a) + pt.cos(b) + pt.erf(a) + pt.erfc(b * x) + pt.tanh(b)) / 9
        + (2 + m[1] ** 2) ** -0.3
    ),
    "logs": lambda x, k, a, b, m: pt.log1p(pt.exp(-(b**2))) + pt.expm1(-pt.abs(a + m[0])) / 3,
    "sigmoids": lambda x, k, a, b, m: pt.sigmoid(900 * x + b) + pt.softplus(a - m[2]) / 3,
    "forward pass": lambda x, k, a, b, m: pt.logsumexp(b[:, None] + m, axis=0) - b.max() + x,
    "products": lambda x, k, a, b, m: pt.tanh(m @ b + pt.diagonal(m.T @ m) + a.sum()) / 9,
    "branches": lambda x, k, a, b, m: pt.switch(
        ((b >= x) & ~(a < 0)) | pt.eq(k, 1),
        pt.minimum(a, m[0]),
        pt.clip(b / 2 + x, -1, m[1, 1] + 5),
    ),
    "varying index": lambda x, k, a, b, m: (b / 2)[k].inc(x * m[k].sum() - a[k] / 4),
    "rearranged": lambda x, k, a, b, m: pt.concatenate([b[::-1][:2] / 2, pt.stack([x * m[0, 0]])]),
    "repeated places": lambda x, k, a, b, m: (a / 4)[[0, 0, 2]].inc(b / 4 + m[0] * x),
    "passed on": lambda x, k, a, b, m: a,
}


@pytest.fixture
def compiled(monkeypatch):
    """Whether each loop that was offered could be compiled. Short ones keep PyTensor quick."""
    monkeypatch.setattr(loops, "_LONG", STEPS)
    outcomes, of = [], CompiledLoop.of
    monkeypatch.setattr(CompiledLoop, "of", lambda *a: outcomes.append(of(*a)) or outcomes[-1])
    return outcomes


def assert_agrees(body):
    start, m = pt.tensor("start", shape=(2, 3)), pt.tensor("m", shape=(3, 3))
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        path, squares = pytensor.scan(
            lambda *given: (new := body(*given), pt.sqr(new).sum()),
            sequences=[pt.as_tensor(SERIES), pt.as_tensor(CHOICES)],
            outputs_info=[{"initial": start, "taps": [-2, -1]}, None],
            non_sequences=[m],
            return_updates=False,
        )
        total = pt.sin(path).sum() + squares.mean()
        outputs = [path, squares, *pytensor.grad(total, [start, m], disconnected_inputs="ignore")]
        reference = pytensor.function([start, m], outputs)
        rng = np.random.default_rng(1)
        points = rng.normal(size=(3, 2, 3)), rng.normal(size=(3, 3, 3))
        expected = [reference(*point) for point in zip(*points, strict=True)]
    found = Program({start: points[0][0], m: points[1][0]}, outputs)(*points)
    for ours, theirs in zip(found, zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("name", BODIES)
def test_a_loop_and_its_gradient_are_compiled_and_agree_with_pytensor(name, compiled):
    assert_agrees(BODIES[name])
    assert len(compiled) >= 2
    assert all(compiled)


def test_a_body_with_no_scalar_form_is_interpreted(compiled):
    assert_agrees(lambda x, k, a, b, m: pt.gammaln(2 + pt.sigmoid(b * x + m[0])))
    assert compiled[0] is None


def test_garch_has_the_evidence_of_its_recursion(compiled):
    with pm.Model() as model:
        pm.GARCH11("y", pm.Uniform("omega", 0.05, 1), 0.2, 0.5, 1.0, observed=SERIES)

    def given(omega):
        variances = [1.0]
        for y in SERIES[:-1]:
            variances.append(omega + 0.2 * y**2 + 0.5 * variances[-1])
        return stats.norm.logpdf(SERIES, scale=np.sqrt(variances)).sum() - np.log(0.95)

    assert_right(evidence(model), log_quadrature(given, 0.05, 1))
    assert any(compiled)
