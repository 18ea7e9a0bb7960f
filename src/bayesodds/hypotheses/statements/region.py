"""A formula of inequalities as a test of points, and as a smooth log indicator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from ...arrays import BoolArray, FloatArray, log_sum_exp
from .algebra import Element, Features
from .logic import Atom, Formula, atoms

_DECIDED = 30.0  # the depth of a tie, which has no slope to follow


class _Node(NamedTuple):
    every: bool
    columns: list[int]
    children: list["_Node"]


class Region:
    """``margins`` maps elements to one number for each inequality, positive where that holds.

    ``used`` numbers the elements that they depend on, and ``pieces`` has the columns of ``margins``
    in each alternative, if the formula is an "or". It ``is_linear`` if it is one linear inequality.
    """

    def __init__(self, features: Features, formula: Formula) -> None:
        columns = {each: i for i, each in enumerate(dict.fromkeys(atoms(formula)))}
        self.margins = features.evaluator([each.form for each in columns], ties=True)
        self._closed = np.array([each.relation == ">=" for each in columns], dtype=bool)

        def node(formula: Formula) -> _Node:
            every, parts = (True, (formula,)) if isinstance(formula, Atom) else formula
            own = [columns[part] for part in parts if isinstance(part, Atom)]
            return _Node(every, own, [node(part) for part in parts if not isinstance(part, Atom)])

        self._root = node(formula)
        used = set(features.elements([each.form for each in columns]))
        self.used = [i for i, element in enumerate(features.elements()) if element in used]
        alternatives = () if isinstance(formula, Atom) or formula.every else formula.parts
        self.pieces = [
            [columns[each] for each in dict.fromkeys(atoms(part))] for part in alternatives
        ]
        self.is_linear = isinstance(formula, Atom) and all(
            isinstance(features.items[number], Element) for number, _ in formula.form.terms
        )
        self._features, self._alternatives = features, alternatives

    def piece(self, number: int) -> "Region":
        return Region(self._features, self._alternatives[number])

    def holds(self, elements: FloatArray) -> BoolArray:
        """Whether each point is inside. An inequality with an undefined side is false."""
        margins = self.margins(elements)[0].T
        truths = np.where(self._closed[:, None], margins >= 0, margins > 0)

        def visit(node: _Node) -> BoolArray:
            parts = np.vstack([truths[node.columns], *map(visit, node.children)])
            return np.asarray(parts.all(axis=0) if node.every else parts.any(axis=0))

        return visit(self._root)

    def softly(self, margins: FloatArray, sharpness: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A smooth log indicator, and its slope in each depth, which is sharpness x margin.

        Each inequality gives the log sigmoid of its depth. "And" adds these, and "or" takes the
        log of the sum of their exponentials. A slope near 1 marks an inequality that binds.
        """
        ties = np.where(self._closed, _DECIDED, -_DECIDED)
        depths = np.where(margins == 0, ties, margins * sharpness).T
        logs = np.where(np.isnan(depths), -1e100, log_expit(depths))
        slopes = np.zeros(depths.shape)

        def visit(node: _Node) -> tuple[FloatArray, Callable[[FloatArray], None]]:
            below = [visit(child) for child in node.children]
            parts = np.vstack([logs[node.columns], *(log for log, _ in below)])
            total = parts.sum(axis=0) if node.every else log_sum_exp(parts, axis=0)

            def spread(weight: FloatArray) -> None:
                weights = weight * (np.ones(parts.shape) if node.every else np.exp(parts - total))
                slopes[node.columns] += weights[: len(node.columns)]
                for (_, onward), share in zip(below, weights[len(node.columns) :], strict=True):
                    onward(share)

            return total, spread

        total, spread = visit(self._root)
        spread(np.ones(len(total)))
        return total, np.nan_to_num(slopes * expit(-depths)).T
