"""A normal for the latent effects of a generalised linear model, given its scales.

Its precision has the Hessian's exact sparsity. Each row of the likelihood brings its average slope
and curvature over its own marginal, and not those at the mode, which makes the fit the
variational normal (Opper and Archambeau 2009). Draws are annealed if that is still too rough.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from ...arrays import FloatArray, Gradient
from ...model.linear import Affine, Gram, LatentNormal
from ...model.normal import LOG_2PI, variable_numbers
from ...model.reduction import embedded
from ...model.target import Target
from ...numerics.annealing import anneal, inverse_temperatures, mirrored, tuned_angle
from ...numerics.cholesky import Cholesky, Updated
from ...numerics.pattern import Pattern
from ...numerics.surface import Surface
from .conditional import Conditional, Given

_MOST_NEWTON_STEPS = 40
# The squared length, in standard deviations, of a Newton step that the variational ones can finish.
_SETTLED, _SETTLED_EACH = 0.3, 0.03  # in all, and for each coordinate
_VARIATIONAL_STEPS = 2
_PROBES = 12  # random vectors from which the rows' marginal variances are estimated
_ROUGH, _QUIET = 1.5, 0.7  # variances of the log weights: that calls for annealing, and its aim
_MOST_TEMPERATURES = 1024
_TESTED, _CHANGED = 16, 0.1  # outer points, and the variance that a surface may add to log weights
_MOST_SITES = 8_000_000  # that a surface may be fitted to, in about 400 MB
_UNREACHED = 0.12  # the share of outer draws that are beyond a surface
_BATCH_ELEMENTS = 150_000

type _Factor = Cholesky | Updated
type _Sites = tuple[FloatArray, FloatArray, FloatArray]  # each row's value, slope and curvature


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseNormal(Conditional):
    """Arrays over rows or latent coordinates have the batch last, as in ``Affine``.

    Where a ``surface`` reaches, it gives the rows' sites, and no iteration is needed.
    """

    terms: LatentNormal
    predictor: Affine
    pattern: Pattern
    prior_gram: Gram
    long_rows: tuple[Affine, Affine]
    data_gram: Gram
    sites: _Sites
    surface: Surface | None = None
    temperatures: int = 1
    angle: float = 0.7
    copies: int = 2
    together = 2  # opposite draws, between which the skew of the rows cancels

    @classmethod
    def of(cls, whole: Target) -> "SparseNormal | None":
        if (found := whole.latent_normal(whole.smooth, False)) is None or found.predictor is None:
            return None
        terms, pattern = found.ordered(variable_numbers(whole), with_long=False)
        assert terms.predictor is not None
        nothing, is_long = np.zeros((len(terms.predictor), 1)), terms.is_long
        return cls(
            whole=whole,
            inner=terms.latent,
            terms=terms,
            predictor=terms.predictor,
            pattern=pattern,
            prior_gram=Gram(terms.left[~is_long], terms.right[~is_long], pattern, weighted=False),
            long_rows=(terms.left[is_long], terms.right[is_long]),
            data_gram=Gram(terms.predictor, terms.predictor, pattern, weighted=True),
            sites=(nothing, nothing, nothing),
        )

    @property
    def action(self) -> str:
        annealed = f", annealed in {self.temperatures} steps" * (self.temperatures > 1)
        return f"with a sparse normal for {len(self.inner):,} latent coordinates{annealed}"

    @property
    def fit_work(self) -> float:
        factor, solve = self.data_gram.work + self.pattern.work, self.pattern.solve_work
        rows = self.predictor.matrix.nnz
        iterations = 4 * factor + 40 * self.whole.work + 2 * _PROBES * (rows + solve)
        last = factor + 2 * solve + 8 * rows + 20 * len(self.predictor)
        return last + iterations * (_UNREACHED if self.surface else 1)

    @property
    def draw_work(self) -> float:
        moves = (self.temperatures - 1) * self._step_work
        return self.pattern.solve_work + 30 * len(self.inner) + moves

    @property
    def _step_work(self) -> float:
        rows = 6 * self.predictor.matrix.nnz + 40 * len(self.predictor)
        return rows + 2 * self.pattern.solve_work + 40 * len(self.inner)

    @property
    def chunk(self) -> int:
        return int(max(_BATCH_ELEMENTS // (len(self.predictor) + self.pattern.ends[-1] / 4), 1))

    def is_concave(self, rng: Generator) -> bool:
        """Whether the rows' slopes fall, from one prior draw to others. If so, expect one mode.

        Where the likelihood underflows, the slopes beside that have lost their digits.
        """
        points = self.whole.draw_starts(8, rng)
        multipliers = self.terms.multipliers(points[:1]).repeat(len(points), axis=1)
        rows = np.sort(self.predictor.at(multipliers, points[:, self.inner].T), axis=1)
        (values,), (slopes,) = self._slopes(points[:1].repeat(len(points), axis=0), rows[None])
        slopes = slopes[:, np.isfinite(values)]
        return not (np.diff(slopes, axis=1) > 1e-3 * np.abs(slopes[:, 1:]) + 1e-6).any()

    def started_at(self, x: FloatArray) -> Self:
        points = embedded(x, self.outer)
        multipliers = self.terms.multipliers(points)
        sites = self._mode(points, multipliers, self.prior_gram(multipliers)[0])
        return replace(self, sites=sites) if np.isfinite(sites).all() else self

    def interpolating(self, x: FloatArray) -> Self | None:
        def sites(x: FloatArray) -> FloatArray:
            cuts = range(self.chunk, len(x), self.chunk)
            parts = np.split(embedded(x, self.outer), cuts)
            return np.hstack([self._iterated(own, self.terms.multipliers(own)) for own in parts])

        if Surface.points(x.shape[1]) * len(self.predictor) > _MOST_SITES:
            return None
        if (surface := Surface.fitted(sites, x[_TESTED:])) is None:
            return None
        quick, points = replace(self, surface=surface), embedded(x[:_TESTED], self.outer)
        own, other = (replace(each, temperatures=1).given(points) for each in (self, quick))
        values = own.draw(_TESTED, np.random.default_rng(0))[0]
        changes = own.log_density(values) - other.log_density(values)
        return quick if changes.var(axis=1).mean() < _CHANGED else None

    def refined(self, noise: float, x: FloatArray, rng: Generator) -> Self | None:
        # Steps that cost little beside the weight itself are worth taking at a lower noise.
        share = min((self.temperatures + 1) * self._step_work / self.whole.work, 1)
        limit = share * (_ROUGH if self.temperatures == 1 else _QUIET)
        if not noise > limit or self.temperatures >= _MOST_TEMPERATURES:
            return None
        wanted = max(self.temperatures, 3) * np.clip(1.5 * noise / _QUIET, 2, 8)
        points = embedded(x[:2], self.outer)
        white: FloatArray = rng.standard_normal((len(points), 16, len(self.inner)))
        mean, cholesky, (multipliers, curvature, _) = self._variational(points)
        whitened = self._whitened(points, mean, cholesky, multipliers, curvature)
        white, angle = tuned_angle(whitened, white, self.angle, rng)
        angle = tuned_angle(whitened, white, angle, rng)[1]
        return replace(self, temperatures=int(min(wanted, _MOST_TEMPERATURES)), angle=angle)

    def given(self, points: FloatArray) -> Given:
        mean, cholesky, (multipliers, curvature, gain) = self._variational(points)
        log_peak = (cholesky.log_diagonal - LOG_2PI / 2).sum(axis=1)[:, None]
        whitened = self._whitened(points, mean, cholesky, multipliers, curvature)
        betas = inverse_temperatures(self.temperatures)

        def draw(copies: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
            white = mirrored(rng.standard_normal((len(points), copies // 2, len(self.inner))))
            shift: FloatArray | float = 0.0
            if self.temperatures > 1:
                white, shift, _ = anneal(whitened, white, betas, self.angle, rng, paired=True)
            log_q = log_peak - np.square(white).sum(axis=2) / 2 + shift
            return mean[:, None] + cholesky.backward(white), log_q

        def log_density(values: FloatArray) -> FloatArray:
            step, own = (values - mean[:, None]).T, multipliers[:, None]
            pull = self.predictor.pullback(
                own, curvature[:, None] * self.predictor.at(own, step, 0)
            )
            white = cholesky.forward((pull - self._prior(own, step, 0)[1]).T)
            shift: FloatArray | float = 0.0
            if self.temperatures > 1:
                rng = np.random.default_rng(0)
                shift = anneal(whitened, white, betas[::-1], self.angle, rng)[1]
            return log_peak - np.square(white).sum(axis=2) / 2 + shift

        return Given(lambda: (np.nan_to_num(mean), gain - log_peak[:, 0]), draw, log_density)

    def _variational(
        self, points: FloatArray
    ) -> tuple[FloatArray, _Factor, tuple[FloatArray, FloatArray, FloatArray]]:
        """The mean, the precision's factor, and the multipliers, curvatures and the excess of the
        evidence bound over Laplace's approximation about that mean."""
        multipliers, outer = self.terms.multipliers(points), self.lower(points)
        far = ~self.surface.reaches(outer) if self.surface else np.ones(len(points), dtype=bool)
        shape = (3 * len(self.predictor) + 1, len(points))
        found = self.surface(outer) if self.surface else np.empty(shape)
        if far.any():
            found[:, far] = self._iterated(points[far], multipliers[:, far])
        rows, slope, curvature = np.split(found[:-1], 3)
        curvature, hessian = curvature.clip(0), self.prior_gram(multipliers)[0]
        z, cholesky = self._given_sites(hessian, multipliers, (rows, slope, curvature))
        return z.T, cholesky, (multipliers, curvature, found[-1])

    def _given_sites(
        self, hessian: FloatArray, multipliers: FloatArray, sites: _Sites
    ) -> tuple[FloatArray, _Factor]:
        """The mean and the factor, if each row were quadratic."""
        (rows, slope, curvature), zero = sites, np.zeros((len(self.inner), multipliers.shape[1]))
        slope = slope - curvature * (self.predictor.at(multipliers, zero) - rows)
        factor = self._factor(hessian, multipliers, curvature)
        return self._newton(factor, multipliers, zero, slope)[0], factor

    def _iterated(self, points: FloatArray, multipliers: FloatArray) -> FloatArray:
        """The variational sites and that excess, in one array."""
        predictor, hessian = self.predictor, self.prior_gram(multipliers)[0]
        rows, slope, curvature = self._mode(points, multipliers, hessian)
        probes = np.broadcast_to(self._probes, (len(points), *self._probes.shape))
        for _ in range(_VARIATIONAL_STEPS):
            z, cholesky = self._given_sites(hessian, multipliers, (rows, slope, curvature))
            rows = predictor.at(multipliers, z)
            variance = np.square(
                predictor.at(multipliers[:, None], cholesky.backward(probes).T, 0)
            ).mean(axis=1)
            reach = np.sqrt(3 * variance) + 1e-9  # the Gauss-Hermite rule of three nodes
            values, slopes = self._slopes(
                points, rows + reach * np.array([-1, 0, 1])[:, None, None]
            )
            usable = np.isfinite(slopes).all(axis=0)
            slope = np.where(usable, (slopes[0] + 4 * slopes[1] + slopes[2]) / 6, slopes[1])
            curvature = np.where(usable, (slopes[0] - slopes[2]) / (2 * reach), curvature).clip(0)
        gain = (values[0] + values[2] - 2 * values[1]) / 6 + (curvature * variance).sum(axis=0) / 2
        return np.r_[rows, slope, curvature, np.nan_to_num(gain, posinf=0, neginf=0)[None]]

    def _mode(self, points: FloatArray, multipliers: FloatArray, hessian: FloatArray) -> _Sites:
        """Newton's method with backtracking, from the mode that ``sites`` would give."""
        predictor = self.predictor
        best = np.zeros((len(self.inner), len(points)))
        sites = np.array([np.repeat(site, len(points), axis=1) for site in self.sites])
        step = self._given_sites(hessian, multipliers, (sites[0], sites[1], sites[2]))[0]
        step = np.nan_to_num(step, posinf=0, neginf=0)  # as under an intrinsic prior
        height, active = np.full(len(points), -np.inf), np.arange(len(points))
        for _ in range(_MOST_NEWTON_STEPS):
            own, z = multipliers[:, active], best[:, active] + step
            rows = predictor.at(own, z)
            nudge = 1e-5 * (1 + np.abs(rows))
            values, slopes = self._slopes(points[active], np.array([rows, rows + nudge]))
            value = values[0] + self._prior(own, z)[0]
            better = (value > height[active]) & np.isfinite(slopes).all(axis=(0, 1))
            found = np.array([rows, slopes[0], ((slopes[0] - slopes[1]) / nudge).clip(0)])
            up = active[better]
            best[:, up], height[up], sites[:, :, up] = (
                z[:, better],
                value[better],
                found[:, :, better],
            )
            newton, length = self._newton(
                self._factor(hessian[active], own, found[2]), own, z, found[1]
            )
            going = np.where(
                better, length > _SETTLED + _SETTLED_EACH * len(z), np.abs(step).max(axis=0) > 0
            )
            active, step = active[going], np.where(better, newton, step / 4)[:, going]
            if not len(active):
                break
        return sites[0], sites[1], sites[2]

    def _factor(
        self, hessian: FloatArray, multipliers: FloatArray, curvature: FloatArray
    ) -> _Factor:
        cholesky = Cholesky(self.pattern, self.data_gram(multipliers, curvature)[0] / 2 - hessian)
        if not len(self.long_rows[0]):
            return cholesky
        left, right = (each.dense(multipliers)[:, :, :-1] for each in self.long_rows)
        return Updated(cholesky, np.sign(right) * np.sqrt(2 * np.abs(left * right)))

    def _newton(
        self, cholesky: _Factor, multipliers: FloatArray, z: FloatArray, slope: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The step, and its squared length."""
        gradient = self._prior(multipliers, z)[1] + self.predictor.pullback(multipliers, slope)
        white = cholesky.forward(gradient.T[:, None])
        return cholesky.backward(white)[:, 0].T, np.square(white).sum(axis=(1, 2))

    def _prior(
        self, multipliers: FloatArray, z: FloatArray, constant: float = 1.0
    ) -> tuple[FloatArray, FloatArray]:
        """The quadratic terms and their gradient. With a ``constant`` of 0, the Hessian times z."""
        terms = self.terms
        left, right = (
            terms.left.at(multipliers, z, constant),
            terms.right.at(multipliers, z, constant),
        )
        linear = constant * terms.linear.pullback(
            multipliers, np.ones((len(terms.linear), *z.shape[1:]))
        )
        gradient = terms.left.pullback(multipliers, right) + terms.right.pullback(multipliers, left)
        return (left * right).sum(axis=0) + (linear * z).sum(axis=0), gradient + linear

    def _slopes(self, points: FloatArray, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """``terms.nonlinear`` at each of several arrays of rows, along a first axis."""
        assert self.terms.nonlinear is not None
        values, slopes = self.terms.nonlinear(
            np.tile(points, (len(rows), 1)), rows.swapaxes(0, 1).reshape(rows.shape[1], -1)
        )
        return values.reshape(len(rows), -1), slopes.reshape(-1, len(rows), len(points)).swapaxes(
            0, 1
        )

    def _whitened(
        self,
        points: FloatArray,
        mean: FloatArray,
        cholesky: _Factor,
        multipliers: FloatArray,
        curvature: FloatArray,
    ) -> Gradient:
        """The conditional log density, up to a constant, in the normal's own units.

        The normal holds the quadratic terms exactly, so only the rows need evaluating.
        """
        predictor, own = self.predictor, multipliers[:, None]

        @cache
        def at_mean() -> tuple[FloatArray, FloatArray]:
            tilt = cholesky.forward(self._prior(multipliers, mean.T)[1].T[:, None])
            return predictor.at(multipliers, mean.T)[:, None], tilt

        def logp_and_grad(white: FloatArray) -> tuple[FloatArray, FloatArray]:
            rows, tilt = at_mean()
            change = predictor.at(own, cholesky.backward(white).T, 0)
            values, slopes = self._slopes(points, (rows + change).swapaxes(0, 1))
            pull = curvature[:, None] * change
            log = (values + np.einsum("rcp,rcp->cp", pull, change) / 2).T
            pull += slopes.swapaxes(0, 1)
            gradient = cholesky.forward(predictor.pullback(own, pull).T) + tilt - white
            return log + np.einsum("pci,pci->pc", tilt - white / 2, white), gradient

        return logp_and_grad

    @cached_property
    def _probes(self) -> FloatArray:
        return np.sign(np.random.default_rng(0).standard_normal((_PROBES, len(self.inner))))
