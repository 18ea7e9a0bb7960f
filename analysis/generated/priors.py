"""Random priors for scales, locations and proportions. ``write`` takes a name and a unit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from scipy import special, stats

from .forms import between, pick
from .quadrature import Prior

# Gamma(0.001, 0.001) has a tail of exp(0.001 x) in its logarithm, so panels must reach this far.
_TAIL = np.array([20, 40, 150, 600, 2500, 10_000, 40_000])
_LOG_EDGES = np.r_[-_TAIL, -10, -5, -2.5, -1, 0, 1, 2.5, 5, 10, _TAIL]
_SPREAD = np.array([-30, -8, -3, 0, 3, 8, 30])


def known(value: float) -> Prior:
    def write(name: str, unit: float = 1.0) -> float:
        return np.float64(value * unit)

    return Prior(f"{value:g}", write, np.zeros_like, np.array([value]), discrete=True)


def enumerated(text: str, log_probabilities: np.ndarray) -> Prior:
    """A prior on 0, 1, 2, ..., which its caller writes."""
    points = np.arange(len(log_probabilities))
    return Prior(text, None, log_probabilities.__getitem__, points, discrete=True)


def scale(rng: np.random.Generator, typical: float, vanishing: bool = True) -> Prior:
    """A prior for an sd near ``typical``. A ``vanishing`` one may have much mass below 1e-6."""
    wide = float(f"{typical * between(rng, 0.7, 30):.3g}")
    vague, tight = pick(rng, [0.001, 0.01, 0.1]), pick(rng, [3, 30, 1000])
    power = pick(rng, [1, 2, -2])
    options = [
        _half_normals([wide]),
        _half_normals([wide]),
        _half_cauchy(wide),
        _uniform(3 * wide),
        _gamma(1, 1 / wide, 1),
        _gamma(tight, tight / typical**power, power),
        _gamma(vague, vague, -2),
        _inverse_gamma(pick(rng, [vague, 1, 3]), pick(rng, [vague, typical**2])),
        _log_normal(typical, pick(rng, [0.02, 0.3, 1, 2])),
    ]
    if vanishing:
        options += [
            _gamma(vague, vague, pick(rng, [1, 2])),
            pick(rng, [_log_normal(typical, 10), _half_normals([between(rng, 1e-6, 0.01), wide])]),
        ]
    return pick(rng, options)


def _scale(text: str, write: Callable, log_density: Callable, edges: Any = _LOG_EDGES) -> Prior:
    """The axis is log sd. Below -20 every likelihood here is flat or negligible. Upwards that takes
    until 40, since a spike can be a millionth of its scale."""
    return Prior(text, write, log_density, edges, lambda u: np.exp(np.clip(u, -20, 40)))


def _gamma(a: float, b: float, power: int) -> Prior:
    def log_density(u: np.ndarray) -> np.ndarray:
        x = power * u + np.log(b)
        return a * x - np.exp(x) - special.gammaln(a) + np.log(abs(power))

    def write(name: str, unit: float = 1.0) -> Any:
        if a == power == 1:
            return pm.Exponential(name, b / unit)
        variable = pm.Gamma(name, a, b / unit**power)
        return variable if power == 1 else variable ** (1 / power)

    peak = (np.log(a / b) + _SPREAD / a**0.5) / power if a > 3 else []
    what = {1: "sd", 2: "variance", -2: "precision"}[power]
    return _scale(f"Gamma({a:g}, {b:.3g}) {what}", write, log_density, np.r_[_LOG_EDGES, peak])


def _inverse_gamma(a: float, b: float) -> Prior:
    return _scale(
        f"InverseGamma({a:g}, {b:.3g}) variance",
        lambda name, unit=1.0: pm.InverseGamma(name, a, b * unit**2) ** 0.5,
        _gamma(a, b, -2).log_density,
    )


def _half_normals(sds: list[float]) -> Prior:
    def log_density(u: np.ndarray) -> np.ndarray:
        x = np.subtract.outer(u, np.log(sds))
        return np.logaddexp.reduce(x - np.exp(2 * x) / 2, -1) + np.log(2 / np.pi) / 2 - log_count

    def write(name: str, unit: float = 1.0) -> Any:
        if len(sds) == 1:
            return pm.HalfNormal(name, sds[0] * unit)
        return pm.Mixture(name, [0.5, 0.5], [pm.HalfNormal.dist(sd * unit) for sd in sds])

    log_count = np.log(len(sds))
    return _scale(" or ".join(f"HalfNormal({sd:g})" for sd in sds), write, log_density)


def _half_cauchy(width: float) -> Prior:
    return _scale(
        f"HalfCauchy({width:g})",
        lambda name, unit=1.0: pm.HalfCauchy(name, width * unit),
        lambda u: np.log(2 / np.pi) - np.logaddexp(u - np.log(width), np.log(width) - u),
    )


def _uniform(upper: float) -> Prior:
    return _scale(
        f"Uniform(0, {upper:.3g})",
        lambda name, unit=1.0: pm.Uniform(name, 0, upper * unit),
        lambda u: u - np.log(upper),
        np.minimum(_LOG_EDGES, np.log(upper)),
    )


def _log_normal(median: float, sd: float) -> Prior:
    return _scale(
        f"LogNormal(log {median:g}, {sd:g})",
        lambda name, unit=1.0: pm.LogNormal(name, np.log(median * unit), sd),
        lambda u: stats.norm.logpdf(u, np.log(median), sd),
        np.r_[_LOG_EDGES, np.log(median) + sd * _SPREAD if sd < 1 else []],
    )


def proportion(rng: np.random.Generator) -> Prior:
    a, b = pick(rng, [(1, 1), (1, 1), (0.5, 0.5), (2, 2), (1, 4), (8, 3)])
    return Prior(
        f"Beta({a:g}, {b:g})",
        lambda name: pm.Beta(name, a, b),
        lambda u: a * special.log_expit(u) + b * special.log_expit(-u) - special.betaln(a, b),
        np.array([-80, -30, -12, -5, -2, 0, 2, 5, 12, 30, 80]),
        lambda u: special.expit(np.clip(u, -30, 30)),
    )


def location(rng: np.random.Generator, families: list[str], small: bool) -> Prior:
    """A prior about zero, for a parameter that the data will put within a few units of it."""
    family, sd = pick(rng, families), between(rng, 0.7, 2 if small else 20)
    spike = between(rng, 1e-6, 0.1)
    edges = np.r_[0, 1.5, 4, 10, sd * np.array([10, 100, 1e3, 1e4])]
    write, log_density = {
        "Normal": (pm.Normal, stats.norm(0, sd).logpdf),
        "Laplace": (pm.Laplace, stats.laplace(0, sd).logpdf),
        "StudentT": (lambda n, m, s: pm.StudentT(n, 3, mu=m, sigma=s), stats.t(3, 0, sd).logpdf),
        "spike": (
            lambda n, m, s: pm.NormalMixture(n, [0.5, 0.5], m, s * np.array([spike / sd, 1])),
            lambda x: np.logaddexp(*(stats.norm.logpdf(x, 0, s) for s in (spike, sd))) - np.log(2),
        ),
    }[family]
    if family == "spike":
        family, edges = f"spike {spike:g} or Normal", np.r_[edges, 3 * spike, 8 * spike]
    return Prior(
        f"{family}(0, {sd:g})",
        lambda name, unit=1.0, offset=0.0: write(name, offset, sd * unit),
        log_density,
        np.r_[-edges, edges],
    )


def rate(rng: np.random.Generator, typical: float) -> Prior:
    """A prior for a positive value, with tails too light to need a limit at either end."""
    return pick(
        rng, [_gamma(1, 0.5 / typical, 1), _log_normal(typical, 1), _half_normals([3 * typical])]
    )
