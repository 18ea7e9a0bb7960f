"""Fits that are learnt once for all outer points, and a search that keeps what it has found."""

import numpy as np
import pymc as pm
from scipy import special, stats

from bayesodds.engine import routes
from bayesodds.engine.proposals.blocks import Blocks
from bayesodds.engine.proposals.modes import find_modes
from bayesodds.engine.proposals.sparse_normal import SparseNormal
from bayesodds.model.target import Target
from tests.engine import problems
from tests.models.helpers import assert_right, evidence, model_of, source_of


def test_interpolated_sites_give_the_evidence(monkeypatch):
    counts, made = np.random.default_rng(0).poisson(np.exp(np.linspace(-1, 2, 30))), []
    effects, weights = special.roots_hermitenorm(300)

    def log_joint(scale):
        each = stats.poisson.pmf(counts[:, None], np.exp(scale * effects)) @ weights
        return stats.halfnorm.logpdf(scale) + np.log(each / weights.sum()).sum()

    def build():
        rate = np.exp(pm.Normal("u", 0, pm.HalfNormal("scale"), shape=30))
        pm.Poisson("y", rate, observed=counts)

    given = SparseNormal.given
    monkeypatch.setattr(SparseNormal, "given", lambda *own: made.append(own[0]) or given(*own))
    monkeypatch.setattr(routes, "_WORTH_LEARNING", 0)
    monkeypatch.setattr(routes.Independent, "of", lambda *_: None)
    assert_right(evidence(build), problems.log_quadrature(log_joint, 0.2, 3))
    assert made[-1].surface is not None


def test_learnt_blocks_integrate_curved_groups_at_any_outer_point():
    """Each group's datum fixes b + a² / 2, so its integral over a and b is one over a."""
    rng, (nodes, weights) = np.random.default_rng(0), special.roots_hermitenorm(100)
    y = rng.normal(1, 1, 12)

    def build():
        own = pm.Normal("own", shape=(12, 2))
        pm.Normal("y", pm.Normal("mean") + own[:, 1] + own[:, 0] ** 2 / 2, 0.1, observed=y)

    target = source_of(model_of(build)).describe().target
    layer, mean, a = (
        Blocks.of(target, rng),
        rng.normal(0.5, 0.3, (999, 1)),
        rng.normal(size=(999, 12)),
    )
    rough = np.empty((999, 25))
    rough[:, layer.outer] = mean
    rough[:, layer.inner] = np.dstack([a, rng.normal(y - mean - a**2 / 2, 0.1)]).reshape(999, -1)
    with np.errstate(all="ignore"):
        layer, _ = layer.learnt(rough, rng)
        for mean in (0.0, 0.9):
            points, log_q = layer.lift(np.full((1500, 1), mean), rng)
            each = stats.norm.pdf(y[:, None], mean + nodes**2 / 2, np.hypot(1, 0.1)) @ weights
            truth = stats.norm.logpdf(mean) + np.log(each / weights.sum()).sum()
            ratios = np.exp(target.log_density(points) - log_q - truth)
            assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.1


def test_a_search_finds_two_narrow_peaks_that_few_starts_would_reach_together():
    """Each coordinate has 30 basins and a best one, so 1 start in 27,000 finds the mode."""
    best = np.array([-7, 4, 11])

    def logp_and_grad(x):
        depth = np.where(np.rint(x) == best, 40, 8 + np.sin(7 * np.rint(x)))
        log = depth * (np.cos(2 * np.pi * x) + 1) - 1e-3 * x**2
        return log.sum(axis=1), -2 * np.pi * depth * np.sin(2 * np.pi * x) - 2e-3 * x

    target = Target(
        lambda x: logp_and_grad(x)[0],
        logp_and_grad,
        lambda size, rng: rng.uniform(-15, 15, (size, 3)),
        np.zeros(3, dtype=int),
        work=400_000,
    )
    for seed in range(3):
        with np.errstate(all="ignore"):
            found = find_modes(target, np.empty((0, 3)), np.random.default_rng(seed))
        assert found.is_rugged
        top = found.mixture.means[found.mixture.log_weights.argmax()]
        np.testing.assert_allclose(top, best, atol=0.01)
