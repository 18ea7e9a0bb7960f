"""Describe a density's factors, and its latent normal and conjugate coordinates, to the engine."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property
from math import inf
from typing import TYPE_CHECKING

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from scipy.sparse import csr_array

from ....arrays import BoolArray, FloatArray, IntArray
from ....model.conjugate import Conjugate, Posterior
from ....model.linear import LatentNormal
from ....model.target import Factors
from ....numerics.sparsity import adder
from ..program import Program
from ..rewrites import summed, with_gradients
from .conjugacy import Totals, conjugate_children
from .degrees import Degrees
from .dependence import Dependence
from .forms import Forms, TooDenseError
from .pieces import Piece, pieces
from .traced import Traced

if TYPE_CHECKING:
    from ..density import Density


# A normal integral is continuous in its scales, so it has reached its limit long before e^±300,
# and squares of those still fit in floating point.
LOG_SCALE_LIMIT = 300.0


class Reader:
    """Raises ``VaryingShapeError`` if a shape varies."""

    def __init__(self, density: "Density") -> None:
        terms = density.stable_terms
        self._density, self._terms = density, terms
        self._values = {name: density.graph.values[name] for name in density.layout.shapes}
        self.traced = traced = Traced(density.examples, list(terms.values()), density.data)
        self._pieces = {name: pieces(term, traced) for name, term in terms.items()}
        starts = {self._values[name]: part.start for name, part in density.layout.slices.items()}
        dependence = Dependence(traced, starts)
        sets = {p: dependence[p.variable].ravel() for own in self._pieces.values() for p in own}
        used = np.bincount(np.concatenate([[0], *sets.values()])) > 0
        self._factor_of = {piece: (np.cumsum(used) - 1)[own] for piece, own in sets.items()}
        self.scopes = dependence.scopes(np.flatnonzero(used), len(density.layout.levels))
        self._found: dict[tuple[bytes, bool], LatentNormal | None] = {}
        self._conjugates: dict[tuple[str, ...], Conjugate | None] = {}

    def factors(self, work: float) -> Factors:
        """Elements of the terms that have the same scope make one factor."""
        evaluate = self._by_factor(self._terms)
        elements = sum(map(len, self._factor_of.values()))
        work = 1.5 * work + 4 * elements
        return Factors(lambda x, smoothed: evaluate(x), self.scopes, work, self._conjugate)

    def _conjugate(self, allowed: BoolArray) -> Conjugate | None:
        """As ``Factors.conjugate``. Larger variables have the first claim."""
        density, slices = self._density, self._density.layout.slices
        own = [n for n, part in slices.items() if n in self._terms and allowed[part].all()]
        key = tuple(sorted(own, key=lambda name: slices[name].start - slices[name].stop))
        if key not in self._conjugates:
            found = conjugate_children(density.graph, key, self._readers)
            self._conjugates[key] = self._with_totals(found) if found else None
        return self._conjugates[key]

    def _readers(self, name: str) -> list[str]:
        """The other terms that depend on a variable."""
        holds = self.scopes[:, self._density.layout.slices[name]].sum(axis=1) > 0
        return [
            other
            for other, own in self._pieces.items()
            if other != name and any(holds[self._factor_of[piece]].any() for piece in own)
        ]

    def _with_totals(self, children: Mapping[str, list[str]]) -> Conjugate:
        totals = [Totals(self._density, name, own) for name, own in children.items()]
        evaluate = self._by_factor([name for name in self._terms if name not in children])

        def posteriors(x: FloatArray) -> list[Posterior]:
            values = self._density.layout.split(x.clip(-self._limits, self._limits))
            return [each(values) for each in totals]

        variables, work = zip(*((each.coordinates, each.work) for each in totals), strict=True)
        return Conjugate(variables, posteriors, lambda x, smoothed: evaluate(x), sum(work))

    @cached_property
    def _limits(self) -> FloatArray:
        limits = np.where(self._density.on_log_scale, LOG_SCALE_LIMIT, inf)
        return np.where(self._density.layout.is_sinh, np.arcsinh(limits), limits)

    def latent_normal(self, allowed: BoolArray, exact: bool) -> LatentNormal | None:
        """As ``Target.latent_normal``. Larger variables have the first claim."""
        if (key := (allowed.tobytes(), exact)) not in self._found:
            slices = self._density.layout.slices
            counts = {name: int(allowed[slices[name]].sum()) for name in self._normal_priors}
            names = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
            if self._predictors(names, exact) is None:
                candidates, names = names, []
                for name in candidates:
                    names += [name] * (self._predictors([*names, name], exact) is not None)
            try:
                self._found[key] = self._described(names, allowed, exact) if names else None
            except TooDenseError:
                self._found[key] = None
        return self._found[key]

    @cached_property
    def _degrees(self) -> Degrees:
        return Degrees(self.traced)

    @cached_property
    def _normal_priors(self) -> list[str]:
        """The variables in which their own term is no worse than quadratic, and some term is so."""
        found = []
        for name, value in self._values.items():
            degrees = self._degrees.within(
                [value]
                if "float" in value.dtype and name not in self._density.layout.stretched
                else []
            )
            by_term = {n: _degree(own, degrees) for n, own in self._pieces.items()}
            found += [name] * (by_term.get(name) in (0, 2) and 2 in by_term.values())
        return found

    def _predictors(self, names: Collection[str], exact: bool) -> dict[str, Variable] | None:
        """For each term that is not quadratic in these variables, the linear function of them on
        which it depends element by element. None if one lacks that, or is not allowed."""
        degrees = self._degrees.within([self._values[name] for name in names])
        place, found = {variable: i for i, variable in enumerate(degrees)}, {}
        for name in (n for n, own in self._pieces.items() if _degree(own, degrees) == inf):
            cut = {self._terms[name]}
            while not exact and (last := max(cut, key=place.__getitem__)).owner:
                if len(cut) == 1 and degrees[last] == 1:
                    break
                cut = (cut - {last}) | {x for x in last.owner.inputs if x in degrees}
            if exact or len(cut) > 1 or not self._is_elementwise(name, last):
                return None
            found[name] = last
        return found

    def _is_elementwise(self, name: str, predictor: Variable) -> bool:
        dependence = Dependence(self.traced, {predictor: 0})
        sets = np.unique(
            np.concatenate([dependence[p.variable].ravel() for p in self._pieces[name]])
        )
        return bool(dependence.scopes(sets, self.traced.size(predictor)).sum(axis=1).max() <= 1)

    def _described(self, names: list[str], allowed: BoolArray, exact: bool) -> LatentNormal:
        density, traced, slices = self._density, self.traced, self._density.layout.slices
        is_latent = np.zeros(len(allowed), dtype=bool)
        for name in names:
            is_latent[slices[name]] = allowed[slices[name]]
        numbers = np.where(is_latent, np.cumsum(is_latent) - 1, -1)
        degrees = self._degrees.within([self._values[name] for name in names])
        quadratic = [n for n, own in self._pieces.items() if _degree(own, degrees) in (1, 2)]
        # A held coefficient that is read as linear is one multiplier, and not one for each row.
        predictors = self._predictors(names, exact) or {}
        for name in (n for n in self._normal_priors if not allowed[slices[n]].any()):
            if (wider := self._predictors([*names, name], exact)) is not None and (
                wider.keys() == predictors.keys()
            ):
                names, predictors = [*names, name], wider
        columns = {self._values[name]: numbers[slices[name]] for name in names}
        forms = Forms(traced, self._degrees.within(columns), columns)
        own = [piece for name in quadratic for piece in self._pieces[name]]
        rows = [
            forms.constant(p.logs, traced.size(p.variable))
            if p.is_condition
            else p.weight * forms[p.variable]
            for p in own
        ]
        factors = np.concatenate([self._factor_of[piece] for piece in own])
        total = (adder(factors, self.scopes.shape[0]) @ forms.stacked(rows)).tocoo()

        product = forms.column[total.col] - forms.size - 1
        is_product = product >= 0
        left, right = (
            forms.stacked([pair[side] for pair in forms.products])[product[is_product]]
            for side in (0, 1)
        )
        left = forms.weighted(left, total.data[is_product], forms.multiplier[total.col[is_product]])
        linear = csr_array((total.data * ~is_product, total.coords), total.shape)
        cuts = list(dict.fromkeys(predictors.values()))
        predictor = forms.affine(forms.stacked([forms[cut] for cut in cuts])) if cuts else None
        given, limits = density.program(forms.given), self._limits
        others = [name for name in self._terms if name not in (*quadratic, *predictors)]
        evaluate = self._by_factor(others)
        return LatentNormal(
            np.flatnonzero(is_latent),
            limits,
            lambda x: forms.multipliers(
                given(*density.layout.split(x.clip(-limits, limits)).values()), len(x)
            ),
            lambda x, smoothed: evaluate(x),
            self._pullback(forms, given, others),
            forms.affine(linear),
            forms.affine(left),
            forms.affine(right),
            total.row[is_product],
            squares=all(a is b for a, b in forms.products),
            work=given.work
            + 6 * forms.count
            + 50 * len(others)
            + 10 * len(allowed)
            + 10 * total.shape[0],
            predictor=predictor,
            nonlinear=self._nonlinear(tuple(predictors), tuple(cuts)) if cuts else None,
        )

    def _pullback(
        self, forms: Forms, given: Program, others: list[str]
    ) -> Callable[[FloatArray, FloatArray], FloatArray]:
        density = self._density

        @cache
        def program() -> Program | None:
            slopes = [pt.tensor(dtype="float64", shape=shape) for shape in given.shapes]
            terms = [(a * b).sum() for a, b in zip(slopes, forms.given, strict=True)]
            total = pt.add(0.0, *terms, *(summed(self._terms[name]) for name in others))
            try:
                gradients = with_gradients(total, list(self._values.values()))[1:]
            except NotImplementedError:
                return None
            return density.program(gradients, {s: np.zeros(s.type.shape) for s in slopes})

        def pullback(x: FloatArray, slopes: FloatArray) -> FloatArray:
            if (made := program()) is None:
                return np.full(x.shape, np.nan)
            values = density.layout.split(x).values()
            gradients = made(*values, *forms.slopes(given(*values), slopes))
            return density.flattened(x, [np.zeros(len(x)), *gradients])[1]

        return pullback

    def _nonlinear(
        self, names: tuple[str, ...], cuts: tuple[Variable, ...]
    ) -> Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]:
        density, shapes = self._density, [self.traced.shape(cut) for cut in cuts]

        def build() -> tuple[list[Variable], list[Variable]]:
            inputs = [cut.type() for cut in cuts]
            total = pt.add(0.0, *(summed(self._terms[name]) for name in names))
            (total,) = graph_replace([total], dict(zip(cuts, inputs, strict=True)))
            return inputs, with_gradients(total, inputs)

        def program() -> Program:
            inputs, outputs = density.graph.keep(("nonlinear", names, cuts), build)
            return density.program(outputs, dict(zip(inputs, map(np.zeros, shapes), strict=True)))

        made = cache(program)
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1]

        def nonlinear(x: FloatArray, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
            parts = [
                part.T.reshape(-1, *shape)
                for part, shape in zip(np.split(rows, ends), shapes, strict=True)
            ]
            value, *slopes = made()(*density.layout.split(x).values(), *parts)
            return value, np.concatenate([slope.reshape(len(x), -1).T for slope in slopes])

        return nonlinear

    def _by_factor(self, names: Collection[str]) -> Callable[[FloatArray], FloatArray]:
        density, own = self._density, [piece for name in names for piece in self._pieces[name]]

        @cache
        def program() -> Callable[..., list[np.ndarray]]:
            totals = pt.zeros(self.scopes.shape[0], dtype="float64")
            if own:
                places: IntArray = np.concatenate([self._factor_of[piece] for piece in own])
                totals = totals[places].inc(pt.concatenate([piece.logs for piece in own]))
            return density.program([totals])

        stepped = np.flatnonzero(density.layout.is_sinh)
        first = self.scopes[:, stepped].argmax(axis=0) if len(stepped) else stepped

        def evaluate(x: FloatArray) -> FloatArray:
            (logs,) = program()(*density.layout.split(x).values(), size=len(x))
            if len(stepped):
                logs += density.layout.log_jacobians(x) @ adder(first, logs.shape[1]).T
            return density.undefined.as_zero(x, logs)

        return evaluate


def _degree(own: list[Piece], degrees: Mapping[Variable, float]) -> float:
    found = ((piece, degrees.get(piece.variable, 0)) for piece in own)
    return max(
        (inf if piece.is_condition and degree else degree for piece, degree in found), default=0
    )
