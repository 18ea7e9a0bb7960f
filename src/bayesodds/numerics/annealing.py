"""Hamiltonian moves and annealed importance sampling (Neal 2001), near a standard normal.

The normal's own dynamics are a rotation, which is exact, so only the ratio of the target to it
limits the ``angle`` of a step. Momentum persists from step to step, which makes every gradient
both a move and a temperature. Points have their coordinates last.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.random import Generator

from ..arrays import FloatArray, Gradient

_FRICTION = 0.6
_DRIFT = 0.15  # of the slice variable, for each unit of time
_SHORT_SHARE, _SHORT = 0.12, 0.25  # some steps are short, so that points in a narrow place move too
_KEPT = 0.3  # the share of the temperatures that stay as they were spaced
_HELD = 8  # steps for which a point keeps its length of step
_ROUNDING = 0.05  # in the log density, at a point and over a step
_TESTED = 32  # points
_ACCEPTED, _WIDEST, _STUCK = 0.85, 1.0, 0.005


def hamiltonian_steps(
    logp_and_grad: Gradient,
    x: FloatArray,
    betas: FloatArray,
    angle: float,
    rng: Generator,
    paired: bool = False,
) -> Iterator[tuple[FloatArray, FloatArray, float]]:
    """Points, their log ratios of target to normal, and the share that moved: first as given, and
    then after a step at each inverse temperature.

    A rejection reverses the momentum. The uniform number that decides drifts and is not redrawn,
    which gathers the rejections together (Neal 2020). Points that are ``paired`` by ``mirrored``
    get opposite noise, so that much of the odd part of their log ratios cancels.
    """
    shape = (*x.shape[:-2], x.shape[-2] // 2) if paired else x.shape[:-1]

    def noise() -> FloatArray:
        drawn = rng.standard_normal((*shape, x.shape[-1]))
        return mirrored(drawn) if paired else drawn

    def uniform() -> FloatArray:
        return rng.random(shape).repeat(1 + paired, axis=-1)

    def ratio(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        log, gradient = logp_and_grad(x)
        gradient = gradient + x
        if not np.isfinite(gradient.sum()):
            gradient = np.nan_to_num(gradient, posinf=0, neginf=0)
        return np.fmax(log + _energy(x), -np.inf), gradient

    log, force = ratio(x)
    yield x, log, 1.0
    momentum, level = noise(), 2 * uniform() - 1
    for i, beta in enumerate(betas):
        if i % _HELD == 0:
            span = _widened(angle, float(betas[i : i + _HELD].max()))
            kept = np.exp(-2 * _FRICTION * span)
            turn = span * np.where(uniform()[..., None] < _SHORT_SHARE, _SHORT, 1.0)
            cos, sin = np.cos(turn), np.sin(turn)
        if i % 2:
            momentum = kept * momentum + np.sqrt(1 - kept**2) * noise()
        kicked = momentum + turn * (beta / 2) * force
        y, turned = cos * x + sin * kicked, cos * kicked - sin * x
        new, pull = ratio(y)
        last = turned + turn * (beta / 2) * pull
        gain = beta * (new - log) + _energy(momentum) - _energy(kicked)
        gain += _energy(turned) - _energy(last)
        level = (level + 1 + _DRIFT * span) % 2 - 1
        back = ~(np.log(np.abs(level)) < gain)
        level = np.where(back, level, level * np.exp(-gain))
        y[back], last[back], pull[back], new[back] = (
            x[back],
            -momentum[back],
            force[back],
            log[back],
        )
        x, momentum, force, log = y, last, pull, new
        yield x, log, 1 - float(back.mean())


def anneal(
    logp_and_grad: Gradient,
    x: FloatArray,
    betas: FloatArray,
    angle: float,
    rng: Generator,
    paired: bool = False,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Carry points through inverse temperatures from 0 to 1, or back.

    Returns where they end; what to add to the normal's log density at the target's end of the path
    to make a point's weight the annealed one; and the log ratios along the way.
    """
    logs, is_forward = [], betas[0] == 0
    for step in hamiltonian_steps(logp_and_grad, x, betas[1:-1], angle, rng, paired):
        logs.append(step[1])
    shift = logs[-1 if is_forward else 0] - np.tensordot(np.abs(np.diff(betas)), logs, 1)
    shift = np.where(np.isfinite(shift), shift, np.inf if is_forward else -np.inf)
    return step[0], shift, np.array(logs)


def mirrored(x: FloatArray) -> FloatArray:
    """Each point followed by its opposite."""
    return np.stack([x, -x], axis=-2).reshape(*x.shape[:-2], -1, x.shape[-1])


def inverse_temperatures(steps: int) -> FloatArray:
    """Closest at the ends, where one density's tail can be far heavier than the other's."""
    return np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2


def respaced(betas: FloatArray, logs: FloatArray, angle: float) -> FloatArray:
    """So that each step adds as much variance, going by the log ratios of a forward run."""
    low, high = np.quantile(np.fmax(logs, -1e300), [0.16, 0.84], axis=1)
    spreads = np.minimum(high - low, 10 / np.diff(betas))
    lengths = np.cumsum(np.r_[0, np.diff(betas) * spreads / np.sqrt(_widened(angle, betas[1:]))])
    even = np.linspace(0, 1, len(betas))
    if not lengths[-1] > 0:
        return betas
    return np.r_[
        0, np.interp(even[1:-1], (1 - _KEPT) * lengths / lengths[-1] + _KEPT * even, betas), 1
    ]


def _widened(angle: float, beta: FloatArray | float) -> FloatArray:
    """A fainter target allows longer steps."""
    return np.minimum(angle / np.cbrt(np.maximum(beta, 1e-9)), _WIDEST)


def tuned_angle(
    logp_and_grad: Gradient, x: FloatArray, angle: float, rng: Generator
) -> tuple[FloatArray, float]:
    """Points after some moves on the target, and an angle at which most moves are accepted."""
    for _ in range(10):
        _, (_, _, first), (x, _, second) = hamiltonian_steps(
            logp_and_grad, x, np.ones(2), angle, rng
        )
        excess = (first + second) / 2 - _ACCEPTED
        angle = min(angle * float(np.exp(2 * excess)), _WIDEST)
        if abs(excess) < 0.08 or angle == _WIDEST:
            break
    return x, angle


def cautious_angle(logp_and_grad: Gradient, x: FloatArray, angle: float, rng: Generator) -> float:
    """A shorter angle if some of these draws from the target cannot move at this one. Paths would
    not enter the narrow place that holds those, and its mass would be missed."""
    for _ in range(3):
        steps = hamiltonian_steps(logp_and_grad, x, np.ones(2 * _HELD), angle, rng)
        states = np.array([state for state, _, _ in islice(steps, 0, None, _HELD)])
        if (states[1:] == states[:-1]).all(axis=-1).mean() < _STUCK:
            break
        angle *= 0.6
    return angle


def quickest(logp_and_grad: Gradient, typical: FloatArray) -> Gradient:
    """In single precision, if rounding is slight at these points. An annealed weight ends with the
    ratio of the target to whatever the moves followed, so rounding can only add variance."""

    def rounded(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        log, gradient = logp_and_grad(x.astype(np.float32))
        return log.astype(float), gradient.astype(float)

    typical = typical[:_TESTED]
    (log, gradient), (near, slope) = logp_and_grad(typical), rounded(typical)
    errors = np.abs(near - log) + _WIDEST * np.sqrt(2 * _energy(slope - gradient))
    errors = errors[np.isfinite(log)]
    return rounded if len(errors) and errors.mean() < _ROUNDING else logp_and_grad


def _energy(x: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("...i,...i", x, x) / 2)
