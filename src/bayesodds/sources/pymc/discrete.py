"""The range of each discrete parameter."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.type import TensorType

from .audit.families import is_markov_chain, plain
from .graph import ModelGraph
from .program import Data, Program
from .rewrites import lowered

_MOST_LEVELS = 20_000

# The least and greatest value, from the parameters in PyMC's order.
_BOUNDS: dict[str, Callable[..., Any]] = {
    "bernoulli": lambda p: (0, 1),
    "categorical": lambda p: (0, p.shape[-1] - 1),
    "discrete_uniform": lambda lower, upper: (lower.min(), upper.max()),
    "binomial": lambda n, p: (0, n.max()),
    "beta_binomial": lambda n, alpha, beta: (0, n.max()),
    "hypergeometric": lambda good, bad, n: (0, n.max()),
}


def finite_support(graph: ModelGraph, name: str, data: Data) -> range | None:
    """A range that holds every value of a discrete variable, if there is a short one."""
    node = plain(graph.free[name]).owner
    if is_markov_chain(node.op):
        limits = (0, node.inputs[0].shape[-1] - 1)
    elif bounds := _BOUNDS.get(getattr(node.op, "name", "")):
        limits = bounds(*node.op.dist_params(node))
    else:
        return None
    ends = [pt.as_tensor(limit) for limit in limits]
    program = Program({}, lowered(ends), data)
    found = program(size=1) if program.is_constant else _over_parents(graph, ends, data)
    if found is None:
        return None
    low, high = int(found[0].min()), int(found[1].max())
    return range(low, high + 1) if 0 <= high - low < _MOST_LEVELS else None


def _over_parents(graph: ModelGraph, limits: list[Variable], data: Data) -> list[np.ndarray] | None:
    """At every value of the variables that they depend on, if those are a few discrete scalars,
    as when one change point must follow another."""
    names = {rv: name for name, rv in graph.variables.items()}
    parents = [x for x in ancestors(limits, blockers=names) if x in names]
    supports = [
        finite_support(graph, names[x], data)
        if names[x] in graph.free and isinstance(x.type, TensorType) and not x.ndim
        else None
        for x in parents
    ]
    if not parents or not 0 < math.prod(len(each or ()) for each in supports) <= _MOST_LEVELS:
        return None
    inputs = {x: x.type() for x in parents}
    outputs = lowered(graph_replace([limit.copy() for limit in limits], inputs))
    grids = [grid.ravel() for grid in np.meshgrid(*map(np.array, supports))]
    return Program(dict.fromkeys(inputs.values(), 0), outputs, data)(*grids)
