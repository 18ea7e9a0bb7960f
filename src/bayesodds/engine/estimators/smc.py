"""Sequential Monte Carlo along a tempered path (Del Moral, Doucet and Jasra 2006)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray, log_sum_exp
from ...model.target import Target
from ...numerics.mixture import Mixture
from ...numerics.mixture_fit import grown, refit
from ...numerics.points import effective_size, flattening, resample, uniforms
from .moves import Kernel, Particles

_PARTICLE_WORK = 2e7
_CAUTION = 0.65  # shorter steps than suit the bulk, since stuck particles make the largest weights
_MOST_TEMPERATURES = 400
_WALKABLE, _DEAR_GRADIENT = 8, 1e5


@dataclass(frozen=True, eq=False)
class Path:
    """What one adaptive run learned. ``lengths`` is how hard each step between kernels was."""

    particles: Particles
    kernels: list[Kernel]
    lengths: list[float]
    log_integral: float


def adaptive_smc(target: Target, reference: Mixture, rng: Generator) -> Path | None:
    """Carry particles from ``reference`` to the target, tuning as they go.

    Returns None if no draw from ``reference`` has any density.
    """
    # In few dimensions, fresh draws from a fit mix as well as a trajectory of dear gradients does.
    if target.dim <= _WALKABLE and target.gradient_cost * target.work > _DEAR_GRADIENT:
        target = replace(target, logp_and_grad=None)
    size = max(
        target.affordable(_PARTICLE_WORK, 256, 1024 if target.dim < 5 else 2048),
        2 ** int(np.log2(4 * target.dim)),
    )
    kernel = Kernel(target, reference, reference, beta=0.0)
    particles = kernel.evaluate(reference.draw(uniforms(1, size, reference.width, rng), rng)[0])
    if not np.isfinite(particles.log_p).any():
        return None
    kernels: list[Kernel] = []
    lengths, log_integral = [], 0.0
    while kernel.beta < 1:
        gap = (1 - kernel.beta) * (particles.log_p - particles.log_q)
        alive = np.isfinite(gap)
        fraction = flattening(gap, 0.6 * alive.sum()) if len(kernels) < _MOST_TEMPERATURES else 1.0
        log_weights = fraction * gap
        log_integral += log_sum_exp(log_weights) - np.log(size)
        lengths.append(np.sqrt(np.log(alive.sum() / effective_size(log_weights))))
        beta = 1.0 if fraction == 1 else kernel.beta + fraction * (1 - kernel.beta)
        particles = particles[resample(log_weights, size, rng)]
        kernel = replace(kernel, beta=beta)
        for sweep in range(4 if beta == 1 else 2):
            particles, kernel = kernel.move(particles, rng)
            if sweep % 2 == 0:
                kernel = replace(kernel, local=_refitted(kernel, particles.x, rng))
        kernels.append(kernel)
    return Path(particles, kernels, lengths, log_integral)


def _refitted(kernel: Kernel, x: FloatArray, rng: Generator) -> Mixture:
    local, even = kernel.local, np.zeros(len(x))
    if len(local) < 12:
        local = grown(local, even, x[rng.choice(len(x), 2)])
    local = refit(local, x, even, rng, steps=3)
    return local[local.log_weights > min(np.log(3 / len(x)), local.log_weights.max() - 1)]


@dataclass(frozen=True, eq=False)
class Tempered:
    """A proposal that draws from a mixture and then tempers towards the target.

    Its kernels are fixed beforehand, so each replicate's mean weight is unbiased. Particles are
    resampled within their replicate once their effective size halves.
    """

    kernels: list[Kernel]
    copies, island = 1, 64  # particles that are resampled together

    @classmethod
    def along(cls, path: Path, least: int = 2) -> "Tempered":
        """Space the temperatures evenly by difficulty, closely enough to keep the weights even."""
        lengths = np.cumsum([0.0, *path.lengths]) + 1e-3 * np.arange(len(path.lengths) + 1)
        betas = np.array([0.0, *(kernel.beta for kernel in path.kernels)])
        count = int(np.clip(4 * lengths[-1] ** 2, least, _MOST_TEMPERATURES))
        temperatures = np.interp(np.linspace(0, lengths[-1], count + 1)[1:], lengths, betas)
        nearest = np.searchsorted(betas[1:], temperatures)
        return cls(
            [
                replace(path.kernels[i], beta=b, step=_CAUTION * path.kernels[i].step)
                for i, b in zip(nearest, temperatures, strict=True)
            ]
        )

    @property
    def temperatures(self) -> int:
        return len(self.kernels)

    @property
    def reference(self) -> Mixture:
        return self.kernels[0].reference

    @property
    def width(self) -> int:
        return self.reference.width

    @property
    def work(self) -> float:
        each = self.kernels[0].target.work + self.reference.work
        return each * sum(kernel.evaluations for kernel in self.kernels[:-1])

    def log_density(self, x: FloatArray) -> FloatArray:
        rng, start = np.random.default_rng(0), self.kernels[0].evaluate(x)
        particles, log_weights = start, np.zeros(len(x))
        for kernel, below in zip(self.kernels[::-1], [*self.kernels[-2::-1], None], strict=True):
            gap = particles.log_p - particles.log_q
            log_weights += (kernel.beta - (below.beta if below else 0)) * gap
            particles = below.move(particles, rng)[0] if below else particles
        return start.log_p - log_weights

    def draw(self, uniforms: FloatArray, rng: Generator) -> tuple[FloatArray, FloatArray]:
        replicates, size = uniforms.shape[:2]
        particles = self.kernels[0].evaluate(self.reference.draw(uniforms, rng)[0])
        log_weights, beta = np.zeros((replicates, size)), 0.0
        for kernel in self.kernels:
            gap = (particles.log_p - particles.log_q).reshape(replicates, size)
            log_weights, beta = log_weights + (kernel.beta - beta) * gap, kernel.beta
            if kernel is self.kernels[-1]:
                break
            rows = np.arange(replicates * size).reshape(replicates, size)
            for r, row in enumerate(log_weights):
                if 0 < effective_size(row) < size / 2:
                    rows[r] = rows[r, resample(row, size, rng)]
                    log_weights[r] = log_sum_exp(row) - np.log(size)
            particles, _ = kernel.move(particles[rows.ravel()], rng)
        final = log_weights.ravel()
        return particles.x, np.where(final > -np.inf, particles.log_p - final, np.inf)
