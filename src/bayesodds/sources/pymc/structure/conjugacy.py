"""Find gamma, beta and Dirichlet variables whose every child is conjugate to them.

Each element of a child's last parameter must read at most one element of the variable. Evaluated on
numbers that stand for those elements, the parameter then says which one each row reads.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, MakeVector, get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from ....arrays import FloatArray
from ....model.conjugate import Posterior, Rates, Shares
from ..graph import ModelGraph
from ..rewrites import rebuilding, scalar_op, stabilised
from .traced import READS

if TYPE_CHECKING:
    from ..density import Density

# A kind of variable goes by the name of its default transform.
_RATE, _BETA, _DIRICHLET = "log", "logodds", "simplex"
_PRIORS = {
    pm.Gamma.rv_type: _RATE,
    pm.Exponential.rv_type: _RATE,
    pm.Beta.rv_type: _BETA,
    pm.Dirichlet.rv_type: _DIRICHLET,
}
# For each child, the power of each kind that its last parameter may be.
_CHILDREN: dict[type, dict[str, int]] = {
    pm.Poisson.rv_type: {_RATE: 1},
    pm.Exponential.rv_type: {_RATE: -1},
    pm.Bernoulli.rv_type: {_BETA: 1},
    pm.Binomial.rv_type: {_BETA: 1},
    pm.Categorical.rv_type: {_BETA: 1, _DIRICHLET: 1},
    pm.Multinomial.rv_type: {_BETA: 1, _DIRICHLET: 1},
}
_FIRST = 2  # the number of the first element: no probability, nor ratio of unread rates, is as high
_CELL_WORK, _ROW_WORK = 400, 30


def conjugate_children(
    graph: ModelGraph, candidates: Collection[str], readers: Callable[[str], list[str]]
) -> dict[str, list[str]]:
    """Those that can be integrated together, with earlier ones preferred, and the children of each.

    ``readers`` names the other terms that depend on a variable.
    """
    found: dict[str, list[str]] = {}
    for name in candidates:
        rv, kind = graph.free[name], getattr(graph.transforms[name], "name", None)
        is_child = any(name in children for children in found.values())
        if kind is None or _PRIORS.get(type(rv.owner.op)) != kind or is_child:
            continue
        chosen, children = [graph.free[each] for each in (*found, name)], readers(name)
        if children and all(_is_conjugate(graph, child, chosen, kind) for child in children):
            found[name] = children
    return found


def _is_conjugate(graph: ModelGraph, name: str, chosen: list[Variable], kind: str) -> bool:
    child = graph.variables.get(name)
    if child is None or child in chosen or kind not in _CHILDREN.get(type(child.owner.op), ()):
        return False
    *others, parameter = _parameters(child)
    powers = dict.fromkeys(chosen, 1)  # and 0 for any other dependence on them
    for node in toposort([*others, parameter], blockers=graph.variables.values()):
        places = [i for i, x in enumerate(node.inputs) if x in powers]
        if places and not isinstance(node.op, Shape | Shape_i):
            first, *rest = {powers[node.inputs[i]] for i in places}
            powers |= dict.fromkeys(node.outputs, first * _sign(node, places, kind) * (not rest))
    wanted = _CHILDREN[type(child.owner.op)][kind]
    return powers.get(parameter) == wanted and powers.keys().isdisjoint(others)


def _sign(node: Apply, places: list[int], kind: str) -> int:
    """What an op multiplies the power of the inputs in these ``places`` by."""
    op = scalar_op(node.outputs[0]) or node.op
    if isinstance(op, READS | DimShuffle | Reshape | SpecifyShape | ViewOp | Alloc | ps.Identity):
        return int(places == [0])
    if isinstance(op, Join | MakeVector) or (isinstance(op, ps.Switch) and 0 not in places):
        return 1
    if kind == _BETA and isinstance(op, ps.Sub) and places == [1]:
        whole = get_underlying_scalar_constant_value(node.inputs[0], raise_not_constant=False)
        return int(not isinstance(whole, Variable) and whole == 1)
    if kind == _RATE and len(places) == 1 and isinstance(op, ps.Mul | ps.TrueDiv | ps.Reciprocal):
        is_divisor = not isinstance(op, ps.Mul) and places == [len(node.inputs) - 1]
        return -1 if is_divisor else 1
    return 0


class Totals:
    """One variable's prior, with its children's totals for each element."""

    def __init__(self, density: "Density", name: str, children: list[str]) -> None:
        graph, layout = density.graph, density.layout
        self._kind, self._is_stretched = graph.transforms[name].name, name in layout.stretched
        shape, part = layout.shapes[name], layout.slices[name]
        width = shape[-1] if self._kind == _DIRICHLET else 1
        shape = (*shape[:-1], width + 1) if self._kind == _DIRICHLET else shape
        self.coordinates = np.arange(part.start, part.stop).reshape(-1, width)
        self._cells = math.prod(shape) * (2 if self._kind == _BETA else 1)
        key = ("totals", name, shape, *children)
        prior, *columns = graph.keep(key, lambda: _outputs(graph, name, shape, children))
        self._prior, self._rows = density.program([prior]), density.program(columns)
        self.work = self._prior.work + _CELL_WORK * self._cells
        self._fixed = None
        if self._rows.is_constant:
            self._fixed = self._totals(layout.split(np.zeros((1, len(layout.levels)))))
        else:
            self.work += self._rows.work + _ROW_WORK * self._rows.shapes[0][0]

    def __call__(self, values: Mapping[str, np.ndarray]) -> Posterior:
        """At the arrays of ``layout.split``."""
        (prior,) = self._prior(*values.values())
        shape = (len(prior), self._cells)
        counts, *exposure = (np.broadcast_to(x, shape) for x in self._fixed or self._totals(values))
        if self._kind == _RATE:
            return Rates(prior[:, 0], prior[:, 1], counts, exposure[0], self._is_stretched)
        counts = counts.reshape(len(prior), len(self.coordinates), -1)
        return Shares(prior.reshape(counts.shape), counts, self._kind == _BETA, self._is_stretched)

    def _totals(self, values: Mapping[str, np.ndarray]) -> list[FloatArray]:
        numbers, *weights = self._rows(*values.values())
        cells = np.rint(numbers) - _FIRST
        if self._kind == _BETA:  # a complement, 1 - number, goes in the cell after its element's
            cells = np.where(numbers > 0, 2 * cells, 2 * (1 - 2 * _FIRST - cells) + 1)
        return [self._by_cell(cells, each) for each in weights]

    def _by_cell(self, cells: FloatArray, weights: FloatArray) -> FloatArray:
        """Rows that read no element go in a spare cell."""
        count = self._cells + 1
        own = np.where((cells >= 0) & (cells < self._cells), cells, self._cells).astype(int)
        own += count * np.arange(len(cells))[:, None]
        totals = np.bincount(own.ravel(), weights.ravel(), count * len(cells))
        return np.asarray(totals.reshape(-1, count)[:, :-1], dtype=float)


def _outputs(
    graph: ModelGraph, name: str, shape: tuple[int, ...], children: list[str]
) -> list[Variable]:
    """The prior's parameters; and for each row, its number, its count and any exposure."""
    rv, kind = graph.free[name], graph.transforms[name].name
    parameters = [pt.broadcast_to(x, shape).ravel() for x in _parameters(rv)]
    if kind == _RATE:
        prior = pt.stack([pt.ones_like(parameters[0]), *parameters][-2:])
    else:
        prior = pt.stack(parameters, axis=-1)
    rows = [pt.broadcast_arrays(*_rows(graph, rv, shape, graph.variables[n])) for n in children]
    columns = [pt.concatenate([x.ravel() for x in own]) for own in zip(*rows, strict=True)]
    return stabilised(graph.on_values([x.astype("float64") for x in (prior, *columns)]))


def _rows(graph: ModelGraph, rv: Variable, shape: tuple[int, ...], child: Variable) -> list[Any]:
    *others, parameter = _parameters(child)

    def at(values: np.ndarray) -> Variable:
        new = {rv: pt.constant(values.astype(rv.dtype))}
        list(rebuilding([parameter], new, graph.variables.values()))
        return new[parameter]

    numbers, family = at(_FIRST + np.arange(math.prod(shape)).reshape(shape)), type(child.owner.op)
    if family is pm.Poisson.rv_type:
        return [numbers / (exposure := at(np.ones(shape))), child, exposure]
    if family is pm.Exponential.rv_type:
        return [(scale := at(np.ones(shape))) / numbers, pt.ones_like(child), child / scale]
    if family is pm.Multinomial.rv_type:
        return [numbers, child]
    if family is pm.Categorical.rv_type:
        return [numbers, pt.eq(child[..., None], pt.arange(numbers.shape[-1]))]
    counts = pt.stack([child, (others[0] if others else 1) - child], axis=-1)
    return [pt.stack([numbers, 1 - numbers], axis=-1), counts]


def _parameters(rv: Variable) -> list[Variable]:
    return list(rv.owner.op.dist_params(rv.owner))
