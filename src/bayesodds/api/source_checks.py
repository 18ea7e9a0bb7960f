"""Check an integral against the model as it was written, at draws from the posterior."""

from weakref import WeakSet

import numpy as np

from ..engine.checks.identities import discrepancy
from ..engine.integral import Integral
from ..sources.pymc.density import Density
from ..sources.pymc.describe import Described
from ..sources.pymc.undefined import check_posterior_edge
from ..sources.pymc.verify import reference_log_density
from .options import Session

_DRAWS = 64
_REPORT = "That is a fault in bayesodds: please report it, with the model."
_INTERPRETED: WeakSet[object] = WeakSet()  # graphs whose evaluation has been checked


def source_problems(
    described: Described, integral: Integral, log_evidence: float, session: Session
) -> list[str]:
    """Raises if the density is NaN beside the posterior's mass."""
    if not integral.has_draws:
        return []
    density, run, rng = described.density, session.run, session.rng.spawn(1)[0]
    problems = []

    def check(action: str, excess: float, problem: str) -> None:
        outcome = "skipped: no draw can be compared" if np.isnan(excess) else "passed"
        run.record("check", action, "failed" if excess > 0 else outcome)
        problems.extend([f"{problem} {_REPORT}"] if excess > 0 else [])

    with np.errstate(all="ignore"), run.limited(np.inf):
        x = integral.typical(described.target.affordable(1e8, _DRAWS // 4, _DRAWS), rng)
        if not len(x := x[np.isfinite(x).all(axis=1)]):
            return []
        check_posterior_edge(density, x, rng)
        # Rounding is least where the scales are least extreme.
        x = x[np.argsort(np.abs(x[:, density.on_log_scale]).max(axis=1, initial=0))]
        logs = density.log_density(x)
        logs[np.isinf(logs)] = np.nan
        if described.rewritten or described.has_merged_rows:
            check(
                "Held the rewritten density against the written one",
                discrepancy(logs, described.written_log_density(x, rng)) - 1,
                "A rewrite of the model changed the density.",
            )
        if density.graph not in _INTERPRETED and _is_double(density):
            excess = discrepancy(logs[:1], np.array([reference_log_density(density, x[0])])) - 1
            check(
                "Held the interpreter against PyTensor",
                excess,
                "The density differs from PyTensor's.",
            )
            _INTERPRETED.update([density.graph] if excess <= 0 else [])
        # Less than half of a posterior lies where the likelihood is under half the evidence.
        highest = described.log_likelihood(x).max()
        check(
            "Held the evidence against the highest likelihood",
            log_evidence - (highest + np.log(8) + 5 * integral.mcse),
            "The estimate exceeds the likelihood at every draw, which no evidence can.",
        )
    return problems


def _is_double(density: Density) -> bool:
    """PyTensor would evaluate a model in float32 with less accuracy than is compared."""
    return all(term.dtype != "float32" for term in density.graph.terms.values())
