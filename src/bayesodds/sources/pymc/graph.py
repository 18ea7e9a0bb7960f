"""A model's log density as symbolic terms, apart from any values of its data."""

import copy
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from .rewrites import as_tensor, lowered

_GRAPHS: WeakKeyDictionary[pm.Model, tuple[list[Any], "ModelGraph"]] = WeakKeyDictionary()
# PyTensor holds a user's array without copying it, so a constant can change in place.
_CHECKSUMS: WeakKeyDictionary[pm.Model, dict[Constant, int]] = WeakKeyDictionary()


class ModelGraph:
    """Everything is keyed by variable name, and the model itself is neither kept nor changed.

    Parameters
    ----------
    model : pymc.Model
    transforms : dict, optional
        Transforms to use in place of the model's own, for values of the same shape.

    Attributes
    ----------
    free, observed, potentials, deterministics : dict
        The model's variables.
    variables : dict
        The free and observed ones of the whole model, also in a part.
    values : dict
        Each free variable's unconstrained value, which is what the terms are functions of.
    """

    def __init__(self, model: pm.Model, transforms: Mapping[str, Any] | None = None) -> None:
        self.free = {rv.name: rv for rv in model.free_RVs}
        self.observed = {rv.name: rv for rv in model.observed_RVs}
        self.variables = self.free | self.observed
        self.potentials = {variable.name: variable for variable in model.potentials}
        self.deterministics = {variable.name: variable for variable in model.deterministics}
        self.values = {name: model.rvs_to_values[rv] for name, rv in self.free.items()}
        self.observations = {name: model.rvs_to_values[rv] for name, rv in self.observed.items()}
        self.transforms = {name: model.rvs_to_transforms[rv] for name, rv in self.free.items()}
        self.transforms.update(transforms or {})
        self._substitutions = {
            "rvs_to_values": dict(model.rvs_to_values),
            "rvs_to_transforms": {self.free[name]: t for name, t in self.transforms.items()},
        }
        self._kept: dict[Hashable, Any] = {}
        self._checksums = _CHECKSUMS.setdefault(model, {})
        self._watch([*model.named_vars.values(), *self.observations.values()])

    @classmethod
    def of(cls, model: pm.Model) -> "ModelGraph":
        """The graph from an earlier call, unless the model's variables or arrays have changed."""
        parts = [*model.named_vars.values(), *model.rvs_to_values.values()]
        parts += model.rvs_to_transforms.values()
        earlier, graph = _GRAPHS.get(model, ([], None))
        changed = [c for c, old in _CHECKSUMS.get(model, {}).items() if _checksum(c) != old]
        for constant in changed:
            vars(constant).pop("_unique_value", None)  # PyTensor's rewrites cache this
        if graph is None or changed or list(map(id, earlier)) != list(map(id, parts)):
            _CHECKSUMS.pop(model, None)
            graph = cls(model)
            _GRAPHS[model] = (parts, graph)
        return graph

    def keep[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """``build()``, remembered for as long as the model lives."""
        if key not in self._kept:
            self._kept[key] = build()
        return self._kept[key]

    def part(self, free: Sequence[str], terms: Mapping[str, Variable]) -> "ModelGraph":
        """The graph of some free variables alone, with ``terms`` that are functions of them."""
        part = copy.copy(self)
        for name, member in vars(ModelGraph).items():
            if isinstance(member, cached_property):
                vars(part).pop(name, None)
        part.free, part.values, part.transforms = (
            {name: whole[name] for name in free}
            for whole in (self.free, self.values, self.transforms)
        )
        part.observed, part.observations, part.deterministics = {}, {}, {}
        part.potentials = {name: each for name, each in self.potentials.items() if name in terms}
        part.terms, part._kept = dict(terms), {}
        return part

    def rewritten(
        self,
        free: Mapping[str, Variable],
        values: Mapping[str, Variable],
        transforms: Mapping[str, Any],
        replaced: Mapping[Variable, Variable],
    ) -> "ModelGraph":
        """A graph with these free variables, in which ``replaced`` gives any changed other one."""
        new = self.part([], {})
        del new.terms
        new.free, new.observations = dict(free), self.observations
        new.values, new.transforms = (
            {name: each[name] for name in free} for each in (values, transforms)
        )
        new.observed, new.potentials, new.deterministics = (
            {name: replaced.get(old, old) for name, old in own.items()}
            for own in (self.observed, self.potentials, self.deterministics)
        )
        new.variables, given = new.free | new.observed, new.values | new.observations
        new._substitutions = {
            "rvs_to_values": {rv: given[name] for name, rv in new.variables.items()},
            "rvs_to_transforms": {free[name]: t for name, t in new.transforms.items()},
        }
        return new

    @property
    def observed_variables(self) -> list[Variable]:
        """Those of the whole model, also in a part."""
        free = self._substitutions["rvs_to_transforms"]
        return [rv for rv in self.variables.values() if rv not in free]

    @cached_property
    def terms(self) -> dict[str, Variable]:
        """The elementwise log density of each variable and Potential, Jacobians included."""
        rvs = self.free | self.observed
        with pytensor.config.change_flags(floatX="float64"):  # for constants such as log 2π
            logs = (
                transformed_conditional_logp([*rvs.values()], **self._substitutions) if rvs else []
            )
        logs += self.on_values(list(self.potentials.values()))
        self._watch(logs)  # a custom logp brings arrays of its own
        return dict(zip([*rvs, *self.potentials], map(as_tensor, logs), strict=True))

    @cached_property
    def parents(self) -> dict[str, set[str]]:
        """The free variables that each free variable's distribution depends on directly."""
        names = {rv: name for name, rv in self.free.items()}
        return {
            name: {names[v] for v in ancestors(rv.owner.inputs, blockers=names) if v in names}
            for name, rv in self.free.items()
        }

    @cached_property
    def unconstraining(self) -> tuple[list[Variable], list[Variable]]:
        """Inputs for the free variables on their own scales, and their unconstrained values."""
        inputs = {rv: rv.type(name=name) for name, rv in self.free.items()}
        outputs = [
            rv if (t := self.transforms[name]) is None else t.forward(rv, *rv.owner.inputs)
            for name, rv in self.free.items()
        ]
        replaced = graph_replace([as_tensor(output).copy() for output in outputs], inputs)
        return list(inputs.values()), lowered(replaced)

    def on_values(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Expressions in the model's variables, as functions of ``values``."""
        return list(replace_rvs_by_values(outputs, **self._substitutions)) if outputs else []

    def _watch(self, outputs: Iterable[Variable]) -> None:
        for variable in _all_ancestors(outputs):
            if isinstance(variable, Constant) and variable not in self._checksums:
                self._checksums[variable] = _checksum(variable)


def _all_ancestors(outputs: Iterable[Variable]) -> Iterator[Variable]:
    """The ancestors, with those inside any loop or other op that holds a graph."""
    found = list(ancestors(outputs))
    yield from found
    for node in {variable.owner for variable in found if variable.owner}:
        yield from _all_ancestors(getattr(node.op, "inner_outputs", ()))


def _checksum(constant: Constant) -> int:
    array = constant.data.data if hasattr(constant.data, "nnz") else constant.data
    return zlib.crc32(np.ascontiguousarray(array).data) if isinstance(array, np.ndarray) else 0
