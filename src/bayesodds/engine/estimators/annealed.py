"""Annealed importance sampling, for a target that is close to a standard normal."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from ...arrays import FloatArray
from ...model.normal import LOG_2PI
from ...model.target import Target
from ...numerics.annealing import anneal, inverse_temperatures, respaced

_FEWEST_TEMPERATURES, _MOST_TEMPERATURES = 4, 16_384
_TRIAL_STEPS, _TRIAL_PATHS = (32, 256), 64
_MIXING = 5.0  # the time, in angles, over which a path's log ratio forgets itself, and back
_DOUBT = 1.5  # times the length that a short trial predicts
_STEP_WORK = 40  # for each coordinate


@dataclass(frozen=True, eq=False)
class Annealed:
    """A proposal whose draws each take their own path, with one gradient for each temperature."""

    target: Target
    betas: FloatArray
    angle: float
    copies, island = 1, 8  # few paths make a replicate, since none depends on another
    AIM = 0.6  # the variance of the log weights: shorter paths would cost more in all

    @classmethod
    def across(cls, log_variance: float, target: Target, angle: float) -> "Annealed":
        """With paths that suit this variance of the normal's own log weights."""
        count = np.fmin(_MIXING / angle * log_variance / cls.AIM, _MOST_TEMPERATURES)
        return cls(target, inverse_temperatures(int(max(count, _FEWEST_TEMPERATURES))), angle)

    def lengthened(self, factor: float) -> "Annealed":
        count = np.nan_to_num(factor * self.temperatures, nan=_MOST_TEMPERATURES)
        count = np.clip(count, _FEWEST_TEMPERATURES, _MOST_TEMPERATURES)
        places = np.linspace(0, self.temperatures, int(count) + 1)
        return replace(self, betas=np.interp(places, np.arange(len(self.betas)), self.betas))

    def tuned(self, typical: FloatArray, rng: Generator) -> "Annealed":
        """With its temperatures spaced by a trial, which is short if the path is long.

        A long one is cut to what that trial calls for, run back from the ``typical`` draws too. The
        gap between the two directions' log weights is their variance, and falls with the length.
        """
        trial = self.lengthened(np.clip(self.temperatures, *_TRIAL_STEPS) / self.temperatures)
        gradient, wanted = self.target.gradient, float(self.temperatures)
        for _ in range(2):
            x = rng.standard_normal((_TRIAL_PATHS, self.width))
            logs = anneal(gradient, x, (betas := trial.betas), self.angle, rng)[2]
            trial = replace(trial, betas=respaced(betas, logs, self.angle))
        if self.temperatures > _DOUBT * trial.temperatures:
            back = anneal(gradient, typical[:_TRIAL_PATHS], betas[::-1], self.angle, rng)[2][::-1]
            ahead, behind = (np.mean(np.diff(betas) @ each) for each in (logs, back))
            needed = _DOUBT * trial.temperatures * np.maximum((behind - ahead) / self.AIM, 1)
            wanted = np.fmin(wanted, needed)
        return trial.lengthened(wanted / trial.temperatures)

    @property
    def temperatures(self) -> int:
        return len(self.betas) - 1

    @property
    def width(self) -> int:
        return self.target.dim

    @property
    def work(self) -> float:
        target = self.target
        return self.temperatures * (target.gradient_cost * target.work + _STEP_WORK * target.dim)

    def draw(self, uniforms: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        x = ndtri(uniforms.reshape(-1, self.width))
        x, shift, _ = anneal(self.target.gradient, x, self.betas, self.angle, rng)
        return x, _log_normal(x) + shift

    def log_density(self, x: FloatArray) -> FloatArray:
        rng = np.random.default_rng(0)
        path = anneal(self.target.gradient, x, self.betas[::-1], self.angle, rng)
        return _log_normal(x) + path[1]


def _log_normal(x: FloatArray) -> FloatArray:
    return np.asarray(-(np.square(x) + LOG_2PI).sum(axis=1) / 2)
