"""Find the modes of a smooth target, and put a Laplace approximation at each."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...arrays import BoolArray, FloatArray, log_normalise
from ...model.target import Target
from ...numerics.lbfgs import Optima, lbfgs
from ...numerics.mixture import Mixture, invertible
from ...numerics.points import centre_and_scale
from ..estimators.moves import MIXTURE_DIMENSIONS
from .crossings import crossings

_FIRST_ROUND_WORK, _SEARCH_WORK = 9e7, 9e8  # for each step of the searches
_MOST_STARTS = 16_384
_MOST_MODES, _MOST_IN_MANY = 1000, 64
_RARE = 0.02
_STEEPEST = 1e100  # a curvature beyond which its eigenvalues could overflow
_LOW, _MOST_HIGH = 8.0, 8  # log density below the best, and count, of the high points that are kept
_SCREENED = 16  # draws whose gradient is looked at, for each search of the first round
_NEAR, _REACH = 3, 5.0  # starts from a like posterior, and their first step in its deviations
_NEGLIGIBLE = np.log(1e-6)  # Laplace's method can be well out, so keep far more than matters


@dataclass(frozen=True, eq=False)
class Modes:
    """``unseen`` estimates the share of the mass in modes that no search reached.

    A target ``is_rugged`` if the first round of searches ended at ever new heights.
    """

    mixture: Mixture | None
    starts: int
    unseen: float = 0.0
    is_rugged: bool = False


def find_modes(
    target: Target, hints: FloatArray, rng: Generator, near: FloatArray | None = None
) -> Modes:
    """Optimise from ``hints`` and from prior draws, and keep going while new optima turn up.

    Given points ``near`` the one mode, a prior draw is a start only if its gradient points away.
    """
    size = target.affordable(_FIRST_ROUND_WORK / target.gradient_cost, 8, 256) // 2
    limit = target.affordable(_SEARCH_WORK / target.gradient_cost, 8 * size, _MOST_STARTS)
    limit = min(limit, max(8 * size, 2**18 // target.dim * (target.dim <= MIXTURE_DIMENSIONS)))
    draws = target.draw_starts(max(_SCREENED * size, 64), rng)
    centre, scale = centre_and_scale(draws)
    if len(hints):  # a lone hint is repeated, so that its mode does not look like a lucky find
        hints = hints[
            np.linspace(0, len(hints) - 1, max(size // 2, 3 * min(len(hints), size))).astype(int)
        ]
    if near is None:
        starts = np.concatenate([draws[:size], centre[None], np.zeros((1, target.dim)), hints])
        ends, draws = _optima(target, starts, scale), draws[size:]
    else:
        ends = _optima(target, np.r_[near[:_NEAR], hints], _REACH * centre_and_scale(near)[1])
    screened, is_rugged = False, _new_height_rate(ends) >= _RARE
    while True:
        count = len(ends.x)
        last = count >= limit
        if not np.isfinite(ends.value).any():
            if last:
                return Modes(None, count)
        elif last or _new_height_rate(ends) < _RARE:
            mixture, hits, left = _laplace_mixture(target, ends)
            if not screened:
                strays = _strays(target, mixture, draws[: (_SCREENED - 1) * size])[:size]
                screened = True
                if len(strays) and _are_new(more := _optima(target, strays, scale), mixture, ends):
                    ends = _joined(ends, more)
                    continue
                count += len(strays)
            weights = np.exp(mixture.log_weights) * _isolated(target, mixture, hits <= 2)
            if last or weights.sum() < 0.002:
                return Modes(mixture, count, float(weights[hits == 1].sum()) + left, is_rugged)
        # Some further starts are the best of a larger sample; the others keep it wide.
        third = min(3 * count, limit - count + 3, 4096) // 3
        wide, pool = np.split(target.draw_starts(8 * third, rng), [third])
        best = pool[np.argsort(-target.log_density(pool))[:third]]
        starts = np.concatenate([wide, best, crossings(target, ends, third, scale, rng)])
        ends = _joined(ends, _optima(target, starts, scale))


def high_points(target: Target, hints: FloatArray, rng: Generator) -> Optima:
    """One optimum for each of the greatest heights that a round of searches reaches, best first."""
    size = target.affordable(_FIRST_ROUND_WORK / target.gradient_cost / 4, 4, 64)
    draws = target.draw_starts(max(8 * size, 64), rng)
    best = draws[size + np.argsort(-target.log_density(draws[size : 8 * size]))[: size // 2]]
    starts = np.r_[draws[: size // 2], best, hints[:: 1 + len(hints) // size]]
    ends = lbfgs(target.gradient, starts, centre_and_scale(draws)[1], max_steps=80)
    order = np.argsort(-ends.value)
    heights = ends.value[order]
    kept = order[(np.diff(heights, prepend=np.inf) < -0.05) & (heights > heights[0] - _LOW)][
        :_MOST_HIGH
    ]
    return Optima(*(column[kept] for column in vars(ends).values()))


def _joined(*parts: Optima) -> Optima:
    return Optima(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _strays(target: Target, modes: Mixture, x: FloatArray) -> FloatArray:
    """The points that a concave density about a known mode cannot explain, least aligned first.

    One gradient each picks out, from many draws, those likely to lie in an unknown basin.
    """
    modes = modes[np.argsort(-modes.log_weights)[:16]]
    (value, gradient), tops = target.gradient(x), target.gradient(modes.means)[0]
    ways, slopes = -modes.whitened(x), modes.factors.swapaxes(1, 2) @ gradient.T
    rise = (ways * slopes).sum(axis=1)
    cosine = (rise / np.linalg.norm(ways, axis=1) / np.linalg.norm(slopes, axis=1)).max(axis=0)
    concave = (value + rise >= tops[:, None] - 0.1) & (value <= tops[:, None] + 0.1)
    rows = np.flatnonzero(~concave.any(axis=0) & np.isfinite(value) & np.isfinite(cosine))
    return x[rows[np.argsort(cosine[rows])]]


def _are_new(more: Optima, modes: Mixture, ends: Optima) -> bool:
    """Whether any of these searches ended high, and away from the known modes."""
    high = more.x[more.value > ends.value.max() - 20 - 2 * len(modes.real)]
    return bool((np.square(modes.whitened(high)).sum(axis=1).min(axis=0) > 1).any())


def _optima(target: Target, starts: FloatArray, scale: FloatArray) -> Optima:
    """Optimise, and make sure that searches which end below the best have not just stalled."""
    ends = _without_slopes(target, lbfgs(target.gradient, starts, scale))
    if _new_height_rate(ends) < _RARE or not len(_lower(ends)):
        return ends
    # Search on in the units of the highest mode, where a badly scaled model is easy.
    best, lower = ends.value.argmax(), _lower(ends)
    _, (mean,), (factor,), (inverse,) = local_normals(target, ends.x[[best]], ends.scale[[best]])

    def logp_and_grad(whitened: FloatArray) -> tuple[FloatArray, FloatArray]:
        value, gradient = target.gradient(mean + whitened @ factor.T)
        return value, gradient @ factor

    whitened = (ends.x[lower] - mean) @ inverse.T
    reach = np.full(target.dim, max(np.median(np.linalg.norm(whitened, axis=1)) / 30, 1))
    again = lbfgs(logp_and_grad, whitened, reach)
    ends.x[lower], ends.value[lower] = mean + again.x @ factor.T, again.value
    ends.scale[lower], ends.settled[lower] = np.sqrt(again.scale**2 @ factor.T**2), again.settled
    return _without_slopes(target, ends)


def _lower(ends: Optima) -> np.ndarray:
    return np.flatnonzero(np.isfinite(ends.value) & (ends.value < ends.value.max() - 0.01))


def _without_slopes(target: Target, ends: Optima) -> Optima:
    """Move to the highest optimum every search that ended with no valley between it and there."""
    best, lower = ends.value.argmax(), _lower(ends)
    for fraction in (0.5, 0.02, 0.2, 0.06, 0.002, 0.8):
        if len(lower):
            between = ends.x[lower] + fraction * (ends.x[best] - ends.x[lower])
            lower = lower[target.gradient(between)[0] > ends.value[lower] - 1e-3]
    rows = np.arange(len(ends.x))
    rows[lower] = best
    return Optima(*(column[rows] for column in vars(ends).values()))


def _new_height_rate(ends: Optima) -> float:
    """Good and Turing's estimate of the chance that one more search ends at a new height."""
    heights = np.sort(ends.value[ends.settled & np.isfinite(ends.value)])
    gaps = np.diff(heights, prepend=-np.inf, append=np.inf) > 0.01
    return float((gaps[:-1] & gaps[1:]).sum() / len(ends.x))


def _laplace_mixture(target: Target, ends: Optima) -> tuple[Mixture, np.ndarray, float]:
    """One component for each distinct optimum that could hold mass; the searches to each; and the
    share of the mass in optima that there was no room for, judged by the last that there was."""
    order = np.argsort(-ends.value)
    order = order[ends.value[order] > ends.value[order[0]] - 20 - 2 * target.dim]
    if target.dim > MIXTURE_DIMENSIONS:  # where components cannot pave a ridge, its top will do
        order = order[ends.settled[order] | (np.arange(len(order)) == 0)]
    x, scale = ends.x[order], ends.scale[order]
    # A search that never settled marks a ridge, not a mode that others should have reached too.
    votes = np.where(ends.settled[order], 1, 3)
    most = min(
        _MOST_MODES if target.dim <= MIXTURE_DIMENSIONS else _MOST_IN_MANY,
        target.affordable(9e9 / target.dim / target.gradient_cost, 2, 1024),
        2**21 // target.dim**2 + 2,
    )
    log_masses, hits = np.zeros(most), np.zeros(most, dtype=int)
    means = np.zeros((most, target.dim))
    factors, inverses = np.zeros((2, most, target.dim, target.dim))
    count, batch = 0, 1
    while len(x) and count < most:
        leaders = _spread_out(x, scale, batch)
        waiting = np.ones(len(x), dtype=bool)
        normals = local_normals(target, x[leaders], scale[leaders])
        for leader, log_mass, mean, factor, inverse in zip(leaders, *normals, strict=True):
            members = waiting & (np.square((x - mean) @ inverse.T).sum(axis=1) < 1)
            members[leader] = waiting[leader]
            waiting &= ~members
            offsets = np.einsum("kij,kj->ki", inverses[:count], mean - means[:count])
            if len(twins := np.flatnonzero(np.square(offsets).sum(axis=1) < 1)):
                hits[twins[0]] += votes[members].sum()
            elif count < most and (np.isfinite(log_mass) or not count):
                log_masses[count], hits[count] = np.nan_to_num(log_mass), votes[members].sum()
                means[count], factors[count], inverses[count] = mean, factor, inverse
                count += 1
        x, scale, votes = x[waiting], scale[waiting], votes[waiting]
        batch = min(4 * batch, most, 64)
    mixture = Mixture(
        log_normalise(log_masses[:count]), means[:count], factors[:count], target.levels
    )
    kept = mixture.log_weights > _NEGLIGIBLE
    left = np.exp(mixture.log_weights[-1]) * len(x) / max(hits[count - 1], 1)
    return mixture[kept].as_normals(), hits[:count][kept], float(left)


def _isolated(target: Target, mixture: Mixture, asked: BoolArray) -> BoolArray:
    """Which of the components ``asked`` about are cut off from the nearest by a deep valley.

    The others are stops along one curved ridge, and no sign of further modes.
    """
    if len(mixture) == 1 or not asked.any():
        return asked
    means = mixture.means[asked]
    nearest = np.argsort(-mixture.log_parts(means), axis=0)[:3]
    others = np.where(nearest == np.flatnonzero(asked), nearest[[1, 0, 0][: len(nearest)]], nearest)
    between = (means + mixture.means[others]) / 2
    valleys = target.gradient(between.reshape(-1, target.dim))[0].reshape(others.shape).max(axis=0)
    isolated = asked.copy()
    isolated[asked] = valleys < target.gradient(means)[0] - 2
    return isolated


def _spread_out(x: FloatArray, scale: FloatArray, count: int) -> list[int]:
    """The first ``count`` rows that are not close to an earlier one."""
    leaders: list[int] = []
    free = np.ones(len(x), dtype=bool)
    while len(leaders) < count and free.any():
        leaders.append(int(free.argmax()))
        free &= np.square((x - x[leaders[-1]]) / scale[leaders[-1]]).sum(axis=1) > 1
    return leaders


def local_normals(
    target: Target, x: FloatArray, scale: FloatArray, polish: bool = True
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Normals that match the curvature: log masses, means, covariance factors, their inverses.

    Curvature is measured across one standard deviation each way, and the measurement is repeated
    in the units that it gives. That needs no step size, and it works at a kink or on a plateau.
    """
    x, dim = x.copy(), target.dim
    factors, inverses = scale[:, :, None] * np.eye(dim), np.eye(dim) / scale[:, None, :]
    value, gradient = target.gradient(x)
    rows = np.arange(len(x))
    for _ in range(8):
        axes = factors[rows].swapaxes(1, 2)
        probes = x[rows, None, None] + np.stack([-axes, axes], axis=1)
        slopes = target.gradient(probes.reshape(-1, dim))[1].reshape(probes.shape)
        bend = (slopes[:, 0] - slopes[:, 1]) @ factors[rows] / 4
        broken = ~(np.abs(bend) < _STEEPEST).all(axis=2)
        bend = np.where(broken[:, :, None] | broken[:, None, :], 0.0, bend + bend.swapaxes(1, 2))
        bend += 100 * broken[:, :, None] * np.eye(dim)
        curvature, turn = np.linalg.eigh(bend)
        curvature = np.clip(np.abs(curvature), 0.01, 1e6)
        factors[rows] = factors[rows] @ (turn / np.sqrt(curvature)[:, None, :])
        inverses[rows] = (turn * np.sqrt(curvature)[:, None, :]).swapaxes(1, 2) @ inverses[rows]

        step = np.einsum("nij,ni->nj", factors[rows], gradient[rows])
        trial = x[rows] + np.einsum("nij,nj->ni", factors[rows], step)
        new_value, new_gradient = target.gradient(trial)
        gain = np.where(np.isfinite(new_gradient).all(axis=1), new_value - value[rows], -1)
        up = polish & (gain > 0)
        x[rows[up]], value[rows[up]], gradient[rows[up]] = (
            trial[up],
            new_value[up],
            new_gradient[up],
        )
        rows = rows[(up & (gain > 0.05)) | (np.abs(np.log(curvature)).max(axis=1) > 1)]
        if not len(rows):
            break
    factors[...] = invertible(factors)
    return value + np.linalg.slogdet(factors)[1], x, factors, inverses
