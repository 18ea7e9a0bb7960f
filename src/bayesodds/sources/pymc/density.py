"""A sum of a model's terms, at today's data, as a ``Target`` for the estimators."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.graph.basic import Variable

from ...arrays import BoolArray, FloatArray
from ...errors import UnsupportedModelError
from ...model.reduction import exact_marginal
from ...model.target import SMOOTH, Block, Target
from ...model.undefined import Undefined
from ...numerics.points import centre_and_scale
from .audit.transforms import is_ordered
from .batch import VaryingShapeError
from .branches import branch_starts, branched, has_switch
from .discrete import finite_support
from .graph import ModelGraph
from .layout import Layout
from .program import Data, Program, snapshot
from .rewrites import stabilised, summed, with_gradients
from .starts import PriorDraws
from .structure.reader import Reader
from .structure.rows import merged

MOST_PARAMETERS = 200_000


class Density:
    """The integrand of a marginal likelihood, or of a prior's mass.

    Parameters
    ----------
    graph : ModelGraph
    terms : sequence of str
        The variables and Potentials whose log densities are added.
    data : dict
        The values of the model's ``pm.Data``, which later changes to the model do not reach.
    stretch : bool
        Whether a log scale whose prior spans dozens of decades is held as its asinh. That makes the
        long plateau, which such a prior leaves in a posterior, about as wide as any peak.
    """

    def __init__(
        self, graph: ModelGraph, terms: Sequence[str], data: Data, stretch: bool = False
    ) -> None:
        self.graph, self.terms, self.data = graph, tuple(terms), data
        self.prior_draws = PriorDraws(graph, data)
        shapes = self.prior_draws.value_shapes
        if (count := sum(np.prod(shape, dtype=int) for shape in shapes.values())) > MOST_PARAMETERS:
            raise UnsupportedModelError(
                f"The model has {count:,} parameters, and the limit is {MOST_PARAMETERS:,}. "
                "Integrate some of them out, or use a smaller basis."
            )
        discrete = [name for name, value in graph.values.items() if "float" not in value.dtype]
        supports = {name: finite_support(graph, name, data) for name in discrete}
        self.layout = Layout(shapes, supports)
        self._wild = self._find_wild()
        if stretch:
            vague = [
                name
                for name, part in self.layout.slices.items()
                if (self._wild & self.on_log_scale)[part].any() and not self._is_simplex(name)
            ]
            self.layout = Layout(shapes, supports, tuple(vague))
        self.undefined = Undefined(
            lambda x: self.unguarded.quickly(*self.layout.split(x).values(), size=len(x))[0]
        )
        self._sums: dict[tuple[str, ...], Program] = {}
        self._derived: dict[tuple[ModelGraph, bool], Density] = {}

    @classmethod
    def of(cls, graph: ModelGraph, terms: Sequence[str] | None = None) -> "Density":
        """The density at the data as they are now; from an earlier call if those are the same."""
        terms = tuple(graph.terms if terms is None else terms)
        variables = [*graph.free.values(), *graph.terms.values(), *graph.deterministics.values()]
        shared = graph.keep(
            "data", lambda: list(snapshot([*variables, *graph.observations.values()]))
        )
        earlier: list[Density] = graph.keep(("density", terms), list)
        if not earlier or not all(
            _same(earlier[0].data[v], v.get_value(borrow=True)) for v in shared
        ):
            earlier[:] = [cls(graph, terms, snapshot(shared))]
        return earlier[0]

    def derived(self, graph: ModelGraph, stretch: bool = False) -> "Density":
        """The density of all the terms of a graph, at the same data."""
        if graph is self.graph and not (stretch and self._wild[self.on_log_scale].any()):
            return self
        if (graph, stretch) not in self._derived:
            self._derived[graph, stretch] = Density(graph, tuple(graph.terms), self.data, stretch)
        return self._derived[graph, stretch]

    @cached_property
    def target(self) -> Target:
        """With nothing read from the graph."""
        transforms = self.graph.transforms
        blocks = tuple(
            Block(
                np.arange(part.start, part.stop),
                constrained=_constrains(transforms[name]),
                shape=() if is_ordered(transforms[name]) else self.layout.shapes[name],
                simplex=self._is_simplex(name),
            )
            for name, part in self.layout.slices.items()
        )
        return Target(
            self.log_density,
            self.logp_and_grad,
            self.draw_starts,
            self.layout.levels,
            work=self.unguarded.work,
            chunk=self.unguarded.chunk,
            blocks=blocks,
            undefined=self.undefined,
        )

    @cached_property
    def described(self) -> Target:
        """With the structure that the graph proves."""
        if (reader := self.reader) is None:
            return self.target
        terms = self.stable_terms
        potentials = [term for name, term in terms.items() if name in self.graph.potentials]
        sums = branched(list(terms.values()), potentials, reader.traced, self.target.dim)
        return replace(
            self.target,
            factors=reader.factors(self.target.work),
            latent_normal=reader.latent_normal,
            branch_starts=partial(branch_starts, self, sums)
            if sums and self.target.smooth.all()
            else None,
            has_steps=has_switch(sums),
        )

    @cached_property
    def reader(self) -> Reader | None:
        """None if the graph's shapes depend on the point."""
        try:
            return Reader(self) if self.terms else None
        except VaryingShapeError:
            return None

    def with_rows_merged(self, stretch: bool) -> "Density":
        """The same density, with fewer rows of data that have the same sum, if there are such."""
        if (reader := self.reader) is None:
            return self
        dim, traced = self.target.dim, reader.traced
        found = {name: merged(term, traced, dim) for name, term in self.stable_terms.items()}
        if not (found := {name: term for name, term in found.items() if term is not None}):
            return self
        graph = self.graph.part(list(self.graph.free), self.stable_terms | found)
        return self.derived(graph, stretch)

    @cached_property
    def examples(self) -> dict[Variable, np.ndarray]:
        """A value of the right shape for each of the graph's inputs."""
        values = self.layout.split(np.zeros((1, len(self.layout.levels))))
        return {self.graph.values[name]: value[0] for name, value in values.items()}

    @cached_property
    def on_log_scale(self) -> BoolArray:
        """The coordinates of variables that a transform constrains."""
        mask = np.zeros(len(self.layout.levels), dtype=bool)
        for name, part in self.layout.slices.items():
            mask[part] = _constrains(transform := self.graph.transforms[name]) and not is_ordered(
                transform
            )
        return mask

    def program(
        self, outputs: Sequence[Variable], extra: Mapping[Variable, Any] | None = None
    ) -> Program:
        """``outputs`` as a function of the arrays of ``layout.split``, and then of ``extra``."""
        return Program({**self.examples, **(extra or {})}, outputs, self.data)

    def log_density(self, x: FloatArray) -> FloatArray:
        log = self.undefined.as_zero(x, self.undefined.unguarded(x))
        return log + self.layout.log_jacobian(x)

    def logp_and_grad(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        if self._gradient is None:
            return self._differenced.gradient(x)
        return self.flattened(x, self._gradient.quickly(*self.layout.split(x).values()))

    def flattened(self, x: FloatArray, results: list[np.ndarray]) -> tuple[FloatArray, FloatArray]:
        """A log density and its gradient in each variable, as a ``Target`` gives them."""
        log, *slopes = results
        log[~(log < np.inf)] = -np.inf
        gradient = np.concatenate([s.reshape(len(x), math.prod(s.shape[1:])) for s in slopes], 1)
        gradient = self.layout.pullback(x, gradient)
        for part in map(self.layout.slices.__getitem__, self.layout.stretched):
            gradient[:, part] += np.tanh(x[:, part])
        return log + self.layout.log_jacobian(x), gradient

    def draw_starts(self, size: int, rng: Generator) -> FloatArray:
        """Prior draws. Most values of a coordinate that is wildly spread are made moderate."""
        x = self._finite_draws(size, rng)
        if (wild := self._wild).any():
            tamed = np.ix_(np.arange(size) % 4 < 3, wild)
            x[tamed] = rng.uniform(-4, 4, x[tamed].shape)
        return x

    def _finite_draws(self, size: int, rng: Generator) -> FloatArray:
        x = self.layout.join(self.prior_draws(size, rng), size, rng)
        lost = ~(np.abs(x) < 1e100)
        for j in np.flatnonzero(lost.any(axis=0)):
            kept = x[~lost[:, j], j]
            fill = rng.standard_normal(size) if len(kept) < 4 else rng.choice(kept, size)
            x[lost[:, j], j] = fill[lost[:, j]]
        return x

    def _is_simplex(self, name: str) -> bool:
        """Its coordinates grow large together and differ by little, which an asinh would blur."""
        return getattr(self.graph.transforms[name], "name", None) == "simplex"

    def is_vague(self, name: str) -> bool:
        """Whether it spans dozens of decades, so that its forward draws can underflow."""
        part = self.layout.slices[name]
        return name in self.layout.stretched or bool((self._wild & self.on_log_scale)[part].any())

    def _find_wild(self) -> BoolArray:
        """Coordinates whose draws span dozens of decades, as under Gamma(0.001, 0.001)."""
        with np.errstate(all="ignore"):
            x = self._finite_draws(64, np.random.default_rng(0))
        spread = centre_and_scale(x)[1]
        decades = centre_and_scale(np.log10(np.abs(x) + 1))[1]
        return (self.layout.levels == SMOOTH) & np.where(
            self.on_log_scale, spread > 15, decades > 3
        )

    def evaluate(
        self, outputs: Sequence[Variable], values: Mapping[str, np.ndarray], **options: Any
    ) -> list[np.ndarray]:
        """Stabilised functions of the unconstrained values, as ``layout.split`` gives them."""
        inputs = {self.graph.values[name]: array[0] for name, array in values.items()}
        size = len(next(iter(values.values()), [0]))
        return Program(inputs, outputs, self.data)(*values.values(), size=size, **options)

    @property
    def stable_terms(self) -> dict[str, Variable]:
        """Stabilised together, so that they share their work."""
        logs = self.graph.keep(
            ("stable", self.terms), lambda: stabilised([self.graph.terms[n] for n in self.terms])
        )
        return dict(zip(self.terms, logs, strict=True))

    def sum_of(self, names: tuple[str, ...], x: FloatArray) -> FloatArray:
        """Some of the terms at these points, with any NaN left in."""
        if names not in self._sums:
            self._sums[names] = self.program([self._total_of(names)])
        return self._sums[names](*self.layout.split(x).values(), size=len(x))[0]

    def _total_of(self, names: tuple[str, ...]) -> Variable:
        def build() -> Variable:
            terms = map(self.stable_terms.__getitem__, names)
            return pt.add(pt.constant(0.0, dtype="float64"), *map(summed, terms))

        return self.graph.keep(("total", self.terms, names), build)

    @property
    def total(self) -> Variable:
        return self._total_of(self.terms)

    @cached_property
    def unguarded(self) -> Program:
        """The log density with any NaN left in."""
        return self.program([self.total])

    @cached_property
    def _differenced(self) -> Target:
        whole = np.ones(self.target.dim, dtype=bool)
        return exact_marginal(self.target, whole, self.target.as_factors, self.target.chunk)

    @cached_property
    def _gradient(self) -> Program | None:
        """None if an op has no gradient."""
        inputs = [self.graph.values[name] for name in self.layout.shapes]
        key = ("gradient", self.terms)
        try:
            return self.program(self.graph.keep(key, lambda: with_gradients(self.total, inputs)))
        except NotImplementedError:
            return None


def _constrains(transform: Any) -> bool:
    return transform is not None and transform.name != "zerosum"


def _same(old: Any, new: Any) -> bool:
    return isinstance(old, np.ndarray | np.generic) and np.array_equal(old, new, equal_nan=True)
