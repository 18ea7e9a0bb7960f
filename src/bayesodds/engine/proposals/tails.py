"""Follow thin ridges and tails outwards, and lay a component wherever the weights are large."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray
from ...model.target import Target
from ...numerics.lbfgs import lbfgs
from ...numerics.mixture import Mixture
from ...numerics.points import resample, uniforms
from ..estimators.moves import Kernel, Particles, run_chains
from .adaptive import Fit
from .modes import local_normals

_CHAIN_WORK = 2e6
# Work, and a relative variance. Such a fit's tails are followed only from a large weight.
_DEAR_GRADIENT, _NEAR_NORMAL = 1e6, 0.2
_TILT = 1.7  # chains follow target x weight ** 0.7, which draws them to what is least covered
_RADII = 4 * 1.5 ** np.arange(10)  # in standard deviations
_RIDGES = 4
_LARGE_WEIGHT = 8.0
_PATCH_ROUNDS = 6
_NEGLIGIBLE = 4e-4


def _visit(target: Target, fit: Fit, starts: FloatArray, beta: float, rng: Generator) -> Particles:
    kernel = Kernel(target, fit.proposal, fit.core, beta, step=0.8 * target.dim**-0.15)
    return run_chains(
        kernel,
        kernel.evaluate(starts),
        int(np.clip(1.5 + 3 * fit.variance + len(fit.core) / 5, 2, 8)),
        rng,
    )


def _chains(target: Target, fit: Fit) -> int:
    return target.affordable(
        _CHAIN_WORK * 3 / target.gradient_cost * (1 + 10 * fit.variance), 16, 128
    )


def _ridges(target: Target, fit: Fit, starts: FloatArray) -> FloatArray:
    """The highest points on ever larger spheres about the fit, from the directions of ``starts``.

    Chains would take many moves to go as far down a funnel, whose tail falls only as a power.
    """
    core = fit.core[np.argsort(-fit.core.log_weights)[:1]]
    (centre,), (factor,) = core.means, core.factors

    def placed(y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The last coordinate is the radius, which has no slope and so never moves."""
        lengths = np.linalg.norm(y[:, :-1], axis=1, keepdims=True)
        ways = y[:, :-1] / lengths
        return centre + y[:, -1:] * ways @ factor.T, ways, y[:, -1:] / lengths

    def on_sphere(y: FloatArray) -> tuple[FloatArray, FloatArray]:
        x, ways, stretch = placed(y)
        value, slope = target.gradient(x)
        slope = stretch * slope @ factor
        slope -= ways * (ways * slope).sum(axis=1, keepdims=True)
        return value, np.c_[slope, np.zeros(len(y))]

    ways = core.whitened(starts)[0].T
    ways = np.c_[ways / np.linalg.norm(ways, axis=1, keepdims=True), np.ones(len(ways))]
    y = (_RADII[:, None, None] * ways).reshape(-1, target.dim + 1)
    return placed(lbfgs(on_sphere, y, np.full(target.dim + 1, 4.0), max_steps=16).x)[0]


def cover_tails(
    target: Target, fit: Fit, witnesses: FloatArray, rng: Generator
) -> tuple[Fit, float]:
    """The mended fit, and the share of the mass that it last failed to cover.

    ``witnesses`` are points that may hold mass.
    """
    chains, log_integral = _chains(target, fit), fit.log_integral
    suspects = fit.x[resample(2 * fit.log_weights, chains, rng)]
    # A vague prior can hold a plateau that reaches far along one coordinate.
    redrawn, draws = fit.points(4 * chains, rng), target.draw_starts(4 * chains, rng)
    is_redrawn = np.arange(len(draws))[:, None] % target.dim == np.arange(target.dim)
    witnesses = np.concatenate([witnesses, np.where(rng.permutation(is_redrawn), draws, redrawn)])
    if len(fit.core) > 3:  # where the data are weak, prior draws reach the ends of its ridges
        witnesses = np.concatenate([witnesses, target.draw_starts(16 * chains, rng)])
    is_dear = target.gradient_cost * target.work > _DEAR_GRADIENT and fit.variance < _NEAR_NORMAL
    if target.dim > 1 and not is_dear:
        heaviest = fit.x[np.argsort(-fit.log_weights)[:_RIDGES]]
        witnesses = np.concatenate([witnesses, _ridges(target, fit, heaviest)])
    suspects = np.concatenate([suspects, witnesses])
    log_p, uncovered = target.log_density(suspects), 0.0
    limit = np.log(_LARGE_WEIGHT * (1 + fit.variance))
    for _ in range(_PATCH_ROUNDS):
        log_weights = np.nan_to_num(log_p - fit.proposal.log_density(suspects), nan=-np.inf)
        if is_dear and not log_weights.max() > log_integral + 1:
            return fit, 0.0
        worst = np.argsort(-log_weights)[:chains]
        visited = _visit(target, fit, suspects[worst], _TILT, rng)
        suspects = np.concatenate([suspects[log_weights > log_integral + 1], visited.x])
        log_p = np.concatenate([log_p[log_weights > log_integral + 1], visited.log_p])
        excess = log_p - log_integral - fit.proposal.log_density(suspects) - limit
        if not (excess > 0).any():
            return fit, 0.0
        patches = _patches(target, fit, suspects[excess > 0], excess[excess > 0], rng)
        # The patches' own draws measure the mass that the fit would seldom have reached.
        x, log_q = patches.draw(uniforms(1, 4 * chains, patches.width, rng), rng)
        log_shares = target.log_density(x) - log_integral
        log_weights = log_shares - fit.proposal.log_density(x)
        masses = np.exp(log_shares - log_q) / len(x)
        held, uncovered = (float(masses[log_weights > limit + k].sum()) for k in (-1, 1))
        share = min(3 * held + 3e-4 * len(patches), 0.5)
        fit = replace(fit, core=fit.core.joined(patches, share))
        if uncovered < _NEGLIGIBLE:
            break
    return fit, uncovered


def _patches(
    target: Target, fit: Fit, x: FloatArray, excess: FloatArray, rng: Generator
) -> Mixture:
    """Components that follow the curvature at points whose log weights are ``excess`` too high."""
    rows = rng.permutation(len(x))[: target.affordable(1e8 / target.dim, 8, 64)]
    log_q = fit.proposal.log_density(x[rows])
    order = np.argsort(-excess[rows] - log_q)  # highest density first
    x, log_q, log_needed = x[rows[order]], log_q[order], (excess[rows] + log_q)[order]
    scale = 1 / np.linalg.norm(fit.core.inverses[fit.core.log_parts(x).argmax(axis=0)], axis=1)
    _, means, factors, _ = local_normals(target, x, scale, polish=False)
    local = Mixture(np.zeros(len(x)), means, factors, target.levels)
    log_parts = local.log_parts(means)
    log_masses = np.clip(log_needed + np.log(_LARGE_WEIGHT) - log_parts.diagonal(), np.log(3e-4), 0)
    kept: list[int] = []
    for i in range(len(x)):
        if log_q[i] < log_needed[i] or not kept:
            kept.append(i)
            log_q = np.logaddexp(log_q, log_parts[i] + log_masses[i])
    return replace(local, log_weights=log_masses)[np.array(kept)]
