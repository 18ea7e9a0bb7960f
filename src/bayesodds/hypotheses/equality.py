"""The integral of a target times delta(g(x) - offset), as an ordinary target.

One pivot coordinate for each equation is solved for, and the integrand is divided by
|det dg/dpivots|. The integral does not depend on which pivots are chosen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.random import Generator

from ..arrays import BoolArray, FloatArray, IntArray
from ..model.reduction import embedded
from ..numerics.points import centre_and_scale
from .space import Space, substituted
from .statements.algebra import Map, Pullback, composed

_PROBES = 32
_NEWTON_STEPS = 100
_LARGEST_ARRAY = 2_000_000


@dataclass(frozen=True, eq=False)
class Slice:
    """``equations`` maps the points of ``space`` to values that must equal ``offset``.

    ``probes`` are whole points: on the slice once ``at`` has placed it. ``is_affine`` says that
    the equations are so in the pivots, and ``slopes`` is their whole Jacobian if it is constant.
    They depend only on the ``coupled`` coordinates.
    """

    space: Space
    equations: Map
    pivots: IntArray
    probes: FloatArray
    is_affine: bool
    slopes: FloatArray | None
    coupled: BoolArray
    offset: FloatArray | float = 0.0
    anchor: FloatArray | None = None

    @classmethod
    def choices(
        cls, space: Space, forms: Map, coupled: BoolArray, rng: Generator
    ) -> Iterator["Slice"]:
        """Slices with pivots in which independent equations are monotone, the steadiest first."""
        equations, x = composed(forms, space.elements), space.scattered(rng)
        columns = np.flatnonzero(coupled & space.target.smooth)
        if not len(columns):
            return
        few = x[:: len(x) // _PROBES]
        slopes = _jacobian(equations, few, columns)
        constant = None
        if space.is_affine(coupled):
            constant = np.zeros((slopes.shape[1], space.target.dim))
            constant[:, columns] = slopes[0]
        moving = (np.abs(slopes) > 0).any(axis=(0, 1))
        if not moving.any():
            return
        columns, slopes = columns[moving], slopes[:, :, moving]
        scaled = np.nan_to_num(slopes[: _PROBES // 2] * centre_and_scale(x)[1][columns])
        sizes = np.log(np.linalg.norm(scaled, axis=1).clip(1e-300, 1e300))
        order = np.lexsort((-np.median(sizes, axis=0), sizes.std(axis=0).round(2)))
        generic = scaled[sizes.min(axis=1).argmax()]
        for first in range(min(len(order), 6)):
            turned = np.roll(order, -first)
            chosen = turned[independent(generic.T[turned])]
            if len(chosen) < len(generic):
                return
            other = few.copy()
            other[:, columns[chosen]] = np.roll(few, 1, axis=0)[:, columns[chosen]]
            here, there = slopes[:, :, chosen], _jacobian(equations, other, columns[chosen])
            if not (np.linalg.slogdet(here)[0] * np.linalg.slogdet(there)[0] < 0).any():
                is_affine = space.is_affine(np.isin(np.arange(len(coupled)), columns[chosen]))
                yield cls(space, equations, columns[chosen], x, is_affine, constant, coupled)

    def at(self, offset: FloatArray | float) -> "Slice | None":
        """With this offset, if the density is above zero at some point that then solves it."""
        moved = replace(self, offset=offset)
        x = moved._solved(self.probes.copy())
        x = x[~np.isnan(x).any(axis=1)]
        x = x[np.isfinite(self.space.target.log_density(x))] if len(x) else x
        return replace(moved, probes=x) if len(x) else None

    def beyond(self, inner: "Slice", depth: float) -> "Slice | None":
        """Carried on from ``inner``, which is 4 less deep in log distance, towards an edge.

        Near an edge such as 1, the pivots can go deeper than the offset could say.
        """
        if (self.coupled & self.kept).any():
            return self.at(self.offset * np.exp(-depth))
        step = (self.probes[0] - inner.probes[0]) * ~self.kept * depth / 4
        return replace(self, probes=self.probes + step, anchor=self.probes[0])

    @cached_property
    def kept(self) -> BoolArray:
        return ~np.isin(np.arange(self.space.target.dim), self.pivots)

    @cached_property
    def sliced(self) -> Space:
        """The slice as a space of the kept coordinates."""
        whole, count = self.space.target, len(self.pivots)
        if (self.coupled & self.kept).any():
            space = substituted(self.space, self.kept, self.coupled, self.embed, self._log_volume)
        else:  # the equations fix the pivots, whatever the other coordinates are
            point = self.probes[0]
            volume = self._log_volume((point if self.anchor is None else self.anchor)[None], False)[
                0
            ]
            return substituted(
                self.space,
                self.kept,
                self.coupled,
                lambda x: (embedded(x, self.kept, point), lambda gradient: gradient[:, self.kept]),
                lambda x, with_gradient: (volume, np.zeros(1)),
            )
        solving = (1 if self.is_affine else 8) * count * (whole.dim + count**2 / 4 + 50)
        target = replace(
            space.target,
            work=whole.work + (self.slopes is None) * solving,
            chunk=int(np.clip(_LARGEST_ARRAY // count**2, 1, whole.chunk)),
        )
        return replace(space, target=target)

    def embed(self, kept: FloatArray) -> tuple[FloatArray, Pullback]:
        """Whole points from the kept coordinates; NaN where the equations have no solution."""
        x: FloatArray = np.empty((len(kept), len(self.kept)))
        x[:, self.kept], x[:, self.pivots] = kept, self._start
        x = self._solved(x)

        def pullback(gradient: FloatArray) -> FloatArray:
            # The implicit function theorem.
            weights = np.einsum("npe,np->ne", self._inverse(x), gradient[:, self.pivots])
            through = (
                self.equations(x)[1](weights) if self.slopes is None else weights @ self.slopes
            )
            return (gradient - through)[:, self.kept]

        return x, pullback

    def orientation(self, x: FloatArray) -> FloatArray:
        """The sign of the determinant at whole points."""
        return np.asarray(np.linalg.slogdet(self._block(x))[0])

    @cached_property
    def _start(self) -> FloatArray:
        return self.probes[np.argsort(self.probes[:, self.pivots[0]])[len(self.probes) // 2]][
            self.pivots
        ]

    @cached_property
    def _unit(self) -> FloatArray:
        x = self.space.target.draw_starts(64, np.random.default_rng(0))
        return centre_and_scale(x[:, self.pivots])[1]

    def _block(self, x: FloatArray) -> FloatArray:
        """dg/dpivots, with shape (point or 1, equation, pivot)."""
        if self.slopes is not None:
            return self.slopes[None, :, self.pivots]
        return _jacobian(self.equations, x, self.pivots)

    def _inverse(self, x: FloatArray) -> FloatArray:
        block = self._block(x)
        if len(self.pivots) == 1:
            return 1 / block
        singular = ~np.isfinite(np.linalg.slogdet(block)[1])[:, None, None]
        inverse = np.linalg.inv(np.where(singular, np.eye(len(self.pivots)), block))
        return np.where(singular, np.nan, inverse)

    def _solved(self, x: FloatArray) -> FloatArray:
        """Newton's method, in place, with a limit on the step that halves when it turns back."""
        rows, last = np.arange(len(x)), np.zeros((len(x), len(self.pivots)))
        unit = np.minimum(self._unit, 1.0)
        reach = np.full(last.shape, np.inf if self.is_affine else 2 * unit)
        for _ in range(_NEWTON_STEPS):
            values = self.equations(x[rows])[0]
            # Far short of an edge, a value falls exponentially in its pivot, so solve for its log.
            log_ratio = np.log(values / self.offset)
            is_far = (log_ratio > 1) & (log_ratio < np.inf) & (not self.is_affine)
            excess = np.where(is_far, values * log_ratio, values - self.offset)
            wanted = -np.einsum("npe,ne->np", self._inverse(x[rows]), excess)
            wanted[~np.isfinite(wanted)] = np.nan
            reach = np.where(wanted * last < 0, np.minimum(reach, np.abs(last)) / 2, reach)
            last = wanted.clip(-reach, reach)
            x[rows[:, None], self.pivots] += last
            going = (np.abs(last) > 1e-6 * unit).any(axis=1) & ~np.isnan(last).any(axis=1)
            if self.is_affine or not going.any():
                return x
            reach = np.where(np.abs(wanted) > reach, 1.5 * reach, reach)
            rows, last, reach = rows[going], last[going], reach[going]
        x[rows] = np.nan
        return x

    def _log_volume(self, x: FloatArray, with_gradient: bool) -> tuple[FloatArray, FloatArray]:
        """-log |det dg/dpivots|. Its gradient is a difference of the equations' gradients."""
        gradient = np.zeros(x.shape)
        if with_gradient and self.slopes is None:
            inverse, pullback = self._inverse(x), self.equations(x)[1]
            for i, weights in enumerate(np.eye(len(self.pivots))):
                weights, nudged = np.tile(weights, (len(x), 1)), x.copy()
                size = 1e-5 / np.abs(inverse[:, :, i] / np.minimum(self._unit, 1)).max(1)[:, None]
                nudged[:, self.pivots] += size * inverse[:, :, i]
                gradient -= (self.equations(nudged)[1](weights) - pullback(weights)) / size
        return np.zeros(len(x)) - np.linalg.slogdet(self._block(x))[1], gradient


def independent(vectors: FloatArray) -> list[int]:
    """Each row that is not a combination of those before it."""
    vectors = vectors / np.abs(vectors).max(axis=0, initial=1e-300)
    basis, rows = np.empty((0, vectors.shape[1])), []
    for i, vector in enumerate(vectors):
        rest = vector - (basis @ vector) @ basis
        if (size := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(vector):
            basis = np.vstack([basis, rest / size])
            rows.append(i)
    return rows


def independent_equations(
    space: Space, forms: Map, coupled: BoolArray, rng: Generator
) -> list[int]:
    """The equations that others do not imply or contradict, as in ``all(shares == 1 / 3)``."""
    equations, x = composed(forms, space.elements), space.target.draw_starts(8, rng)
    slopes = _jacobian(equations, x, np.flatnonzero(coupled))
    return max(map(independent, np.nan_to_num(slopes)), key=len)


def best_slice(choices: list[Slice], offset: FloatArray | float) -> Slice | None:
    """The first choice that can nearly always be solved, or else the one that most often can."""
    best = None
    for choice in choices:
        if (placed := choice.at(offset)) and (not best or len(placed.probes) > len(best.probes)):
            best = placed
            if len(placed.probes) > 0.9 * len(choice.probes):
                break
    return best


def diverges(piece: Slice) -> bool:
    """Whether the slice's integral is infinite, at a pole or along a ray.

    A pole lies where the determinant changes sign, as for a product of normals at zero. A ray
    runs to the edge of a constrained coordinate, without the integrand falling away.
    """
    target, x = piece.sliced.target, piece.probes[:, piece.kept]
    signs = piece.orientation(piece.probes)
    if count := min((signs > 0).sum(), (signs < 0).sum(), 8):
        low, high = x[signs < 0][:count], x[signs > 0][:count]
        heights = []
        for _ in range(36):
            middle = (low + high) / 2
            above = piece.orientation(piece.embed(middle)[0])[:, None] > 0
            low, high = np.where(above, low, middle), np.where(above, middle, high)
            heights.append(np.fmax(target.log_density(low), target.log_density(high)))
        if (heights[35] - heights[20] > 8).any():
            return True
    bounded = [b.index for b in piece.space.target.blocks if b.constrained]
    edges = np.isin(np.flatnonzero(piece.kept), np.concatenate([[], *bounded]))
    for column in islice(np.flatnonzero(edges), 64):
        points = np.tile(x[:4], (6, 1, 1))
        points[:, :, column] = np.median(x[:, column]) + np.c_[[10, 13, 16, -10, -13, -16]]
        log = target.log_density(points.reshape(-1, target.dim)).reshape(2, 3, -1)
        near, far = np.diff(log, axis=1).swapaxes(0, 1)
        if (np.isfinite(near + far) & (far > -0.003) & (far > near - 0.01)).any():
            return True
    return False


def _jacobian(equations: Map, x: FloatArray, columns: IntArray) -> FloatArray:
    """With shape (point, equation, column)."""
    values, pullback = equations(x)
    units = np.eye(values.shape[1])
    return np.stack([pullback(np.tile(unit, (len(x), 1)))[:, columns] for unit in units], axis=1)
