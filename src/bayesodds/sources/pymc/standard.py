"""Write location-scale and mixture priors in terms of standard draws.

An effect with scale 1e-135 is then that scale times a number near 1, and a spike is one level of a
label. Nothing is divided by a tiny number, and no search has to stumble on a narrow peak.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.transforms import Ordered
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random import basic as families
from pytensor.tensor.shape import Reshape, SpecifyShape

from .graph import ModelGraph
from .multivariate import rewrite_for
from .program import Data
from .rewrites import rebuilding, scalar_op
from .structure.traced import READS

# Families whose last two parameters are a location and a scale.
_FAMILIES = (
    families.NormalRV,
    families.StudentTRV,
    families.CauchyRV,
    families.LaplaceRV,
    families.LogisticRV,
    families.GumbelRV,
    families.LogNormalRV,
)
_KEEP_POSITIVE = ps.Add | ps.Mul | ps.TrueDiv | ps.Sqrt | ps.Sqr | ps.Abs | ps.Sign | ps.Reciprocal
_LABEL = "{} (component)"


@dataclass(frozen=True, eq=False)
class Standard:
    """A variable is ``location + scale * draw``, or for a log-normal the exponential of that.

    ``parts`` holds the location, the scale and the draw's other parameters. For a mixture they have
    the components on a last axis, and ``weights`` is set.
    """

    op: Any
    parts: list[Variable]
    weights: Variable | None

    @classmethod
    def of(cls, rv: Variable) -> "Standard | None":
        node, weights = rv.owner, None
        components = [rv]
        if type(node.op) is MixtureRV:
            _, weights, *components = node.inputs
        op = components[0].owner.op
        if type(op) not in _FAMILIES or any(each.owner.op != op for each in components):
            return None
        columns = zip(*(op.dist_params(each.owner) for each in components), strict=True)
        *others, location, scale = (
            pt.stack(pt.broadcast_arrays(*own), axis=-1) if len(own) > 1 else own[0]
            for own in columns
        )
        return cls(op, [location, scale, *others], weights)

    @property
    def is_log(self) -> bool:
        return isinstance(self.op, families.LogNormalRV)

    def draw(self, others: list[Variable], size: Variable | None) -> Variable:
        op = pt.random.normal if self.is_log else self.op
        rng = pt.random.shared_rng(seed=0)
        return op(*others, 0.0, 1.0, size=size, rng=rng, return_next_rng=True)[1]

    def log_responsibilities(self, value: Variable) -> Variable:
        """Of a mixture's components, for a value on the scale of the location."""
        location, scale, *others = self.parts
        draws = (value[..., None] - location) / scale
        logs = pt.log(self.weights) + pm.logp(self.draw(others, None), draws) - pt.log(scale)
        return pt.special.log_softmax(logs, axis=-1)

    def chosen(self, label: Variable | None) -> list[Variable]:
        """The parts of the labelled components."""
        if label is None:
            return self.parts
        tables = [pt.atleast_Nd(part, n=label.ndim + 1) for part in self.parts]
        return [
            table[..., 0] if table.broadcastable[-1] else _at_label(table, label)
            for table in tables
        ]


@dataclass(eq=False)
class Standardised:
    """``graph`` has each rewritten variable's standard draw under the variable's own name.

    Attributes
    ----------
    natural : dict
        Every free variable and Deterministic of the written model, in terms of ``graph``.
    unconstrained : dict
        The written value of each rewritten variable, in terms of ``graph``.
    log_jacobians : dict
        What the rewrite of each adds to the log density.
    labels : dict
        The name of each rewritten mixture's label.
    held : dict
        In terms of the written model, the value of each that is no ``Standard``.
    """

    graph: ModelGraph
    natural: dict[str, Variable]
    unconstrained: dict[str, Variable] = field(default_factory=dict)
    log_jacobians: dict[str, Variable] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    held: dict[str, Variable] = field(default_factory=dict)


def standardisable(graph: ModelGraph, data: Data, excluded: Collection[str]) -> tuple[str, ...]:
    """Mixtures and variables with a random scale, whose scales the graph proves to be positive;
    and some multivariate ones.

    A scale that the data also see directly is pinned down by them, so it makes no funnel.
    """
    transforms = {rv: graph.transforms[name] for name, rv in graph.free.items()}
    seen, found = set(ancestors(graph.observed.values(), blockers=transforms)), []
    for name, rv in graph.free.items():
        if name in excluded or rv.dtype != "float64":
            continue
        if rewrite_for(rv, transforms[rv], lambda scale: _is_positive(scale, transforms, data)):
            found.append(name)
        standard = graph.keep(("standard", name), lambda rv=rv: Standard.of(rv))  # type: ignore[misc]
        if standard is None:
            continue
        location, scale, *_ = standard.parts
        transform, is_mixture = graph.transforms[name], standard.weights is not None
        if type(transform) is Ordered:  # an increasing map that all elements share keeps the order
            is_shared = all(not part.ndim or part.broadcastable[-1] for part in (location, scale))
            fits = is_shared and not (transform.positive or is_mixture or standard.is_log)
        else:
            fits = getattr(transform, "name", None) == ("log" if standard.is_log else None)
        is_random = bool((transforms.keys() & set(ancestors([scale], blockers=transforms))) - seen)
        if fits and (is_mixture or is_random) and _is_positive(scale, transforms, data):
            found.append(name)
    return tuple(found)


def labellable(
    graph: ModelGraph, shapes: Mapping[str, tuple[int, ...]], observed: Mapping[str, np.ndarray]
) -> tuple[str, ...]:
    """Normal mixtures of data whose rows have latent means of their own.

    A narrow component is then a spike in each of those, and with labels it can be integrated.
    """
    sizes = {graph.free[name]: math.prod(shape) for name, shape in shapes.items()}
    found = []
    for name, rv in graph.observed.items():
        standard = Standard.of(rv) if type(rv.owner.op) is MixtureRV else None
        if standard and type(standard.op) is families.NormalRV:
            location = standard.parts[0]
            latent = sum(sizes.get(x, 0) for x in ancestors([location], blockers=sizes))
            is_by_row = rv.ndim and location.ndim > rv.ndim and not location.broadcastable[-2]
            found += [name] * bool(is_by_row and 4 * latent >= observed[name].size)
    return tuple(found)


def standardised(
    graph: ModelGraph, names: Collection[str], shapes: Mapping[str, tuple[int, ...]]
) -> Standardised:
    """The same model with these variables rewritten."""
    result = Standardised(graph, graph.free | graph.deterministics)
    if not names:
        return result
    named = {rv: name for name, rv in (graph.free | graph.observed).items()}
    rest = [*graph.potentials.values(), *graph.deterministics.values()]
    new: dict[Variable, Variable] = {}
    free: dict[str, Variable] = {}
    values, transforms = dict(graph.values), dict(graph.transforms)
    for node in rebuilding([*named, *rest], new):
        for old in (output for output in node.outputs if output in named):
            name, rv = named[old], new.get(old, old)
            if name not in names:
                free |= {name: rv} if name in graph.free else {}
                continue
            if rewrite := rewrite_for(old, transforms.get(name), lambda scale: True):
                found = rewrite(rv, old, transforms[name], shapes[name])
                free[name], transforms[name], new[old] = found.draw, found.transform, found.natural
                values[name] = (values[name] if found.transform else found.draw).type(name=name)
                result.unconstrained[name], result.held[name] = found.unconstrained, found.held
                result.log_jacobians[name] = found.log_jacobian
                continue
            standard, label, size = Standard.of(rv), None, _shape(rv)
            assert standard is not None
            if standard.weights is not None:
                own = result.labels[name] = _LABEL.format(name)
                free[own] = label = pm.Categorical.dist(standard.weights, size=size)
                values[own], transforms[own] = label.type(name=own), None
            location, scale, *others = standard.chosen(label)
            if name in graph.observed:
                new[old] = pm.Normal.dist(location, scale, size=size)
                shares = standard.log_responsibilities(graph.observations[name])
                result.log_jacobians[name] = _at_label(shares, label)
                continue
            free[name] = draw = standard.draw(others, size)
            values[name], transforms[name] = (
                draw.type(name=name),
                None if standard.is_log else transforms[name],
            )
            value = pt.specify_shape(location + scale * draw, old.type.shape)
            new[old] = pt.exp(value) if standard.is_log else value
            moved = draw if transforms[name] is None else draw[..., :1]  # an order's log gaps aside
            result.log_jacobians[name] = pt.log(scale) + pt.zeros_like(moved)
            if label is not None:
                shares = standard.log_responsibilities(value)
                result.log_jacobians[name] += _at_label(shares, label)
            if transforms[name] is not None:
                value = transforms[name].forward(value)
            result.unconstrained[name] = value
    result.graph = graph.rewritten(free, values, transforms, new)
    result.natural = {name: new.get(old, old) for name, old in result.natural.items()}
    return result


def _at_label(table: Variable, label: Variable) -> Variable:
    return pt.take_along_axis(table, label[..., None], -1)[..., 0]


def _shape(rv: Variable) -> list[Variable | int]:
    """A shape that does not lead back to the variable itself."""
    if None not in rv.type.shape:
        return list(rv.type.shape)
    return pm.pytensorf.resolve_shapes(list(rv.shape))


def _is_positive(x: Variable, transforms: Mapping[Variable, Any], data: Data) -> bool:
    """Whether the graph proves every element to be above zero with probability 1."""
    node, op = x.owner, scalar_op(x)
    if node is None:
        value = x.data if isinstance(x, Constant) else data.get(x, 0)
        return bool(np.all(value > 0))
    if x in transforms and getattr(transforms[x], "name", None) in ("log", "logodds", "simplex"):
        return True
    if x in transforms and isinstance(node.op, families.UniformRV):
        lower = node.op.dist_params(node)[0]
        lower = (
            lower.owner.inputs[0]
            if lower.owner and isinstance(lower.owner.op, DimShuffle)
            else lower
        )
        return isinstance(lower, Constant) and bool(np.all(lower.data >= 0))
    if isinstance(op, ps.Exp | ps.Softplus | ps.Sigmoid):
        return True
    is_cast = isinstance(op, ps.Identity) or (isinstance(op, ps.Cast) and "float" in x.dtype)
    if isinstance(op, _KEEP_POSITIVE) or isinstance(node.op, Join | MakeVector):
        inputs = node.inputs
    elif isinstance(op, ps.Switch | ps.Second):
        inputs = node.inputs[1:]
    elif (
        is_cast
        or isinstance(op, ps.Pow)
        or isinstance(
            node.op, READS | DimShuffle | Alloc | Reshape | SpecifyShape | ViewOp | CheckAndRaise
        )
    ):
        inputs = node.inputs[:1]
    else:
        return False
    return all(_is_positive(each, transforms, data) for each in inputs)
