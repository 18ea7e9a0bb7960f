"""The marginal likelihood of one model."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ..arrays import FloatArray
from ..engine.integral import Integral
from ..engine.leads import Leads
from ..errors import UnsupportedModelError, quoted
from ..results.evidence import Correction, Evidence
from ..sources.pymc.audit.constants import Factor
from ..sources.pymc.density import Density
from ..sources.pymc.describe import Described
from ..sources.pymc.undefined import check_posterior_edge, check_prior_draws
from ..tasks import Seed, generator, warn_if_unreliable
from ..words import counted
from .audited import Audited, audit
from .options import DEFAULT_MAX_SECONDS, Options, Session
from .source_checks import source_problems

CHAINS = 4
_PRIOR_SHARE = 0.6  # of the target error, for all that has to be measured of the prior's mass


def evidence(
    model: Any = None,
    *,
    idata: Any = None,
    method: str = "auto",
    target_mcse: float = 0.01,
    potentials: dict[str, str] | None = None,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    max_seconds: float | None = DEFAULT_MAX_SECONDS,
    max_evaluations: int | None = None,
) -> Evidence:
    """Estimate a model's log marginal likelihood, with its Monte Carlo error.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        By default the model of the enclosing ``with`` block. It is not changed. A prior that a
        transform or a Potential cuts is renormalised, and the result's ``corrections`` say how.
    idata : DataTree, optional
        Draws from an earlier ``pm.sample``. They add to the search for the posterior's mass, and
        ``method="bridge"`` bridges to them. They are never needed.
    method : {"auto", "importance", "bridge", "smc"}
        ``"auto"`` is exact where the model's structure allows it. Otherwise it samples by
        importance, and tempers when the weights call for it. A named method runs on what
        is left to integrate, if the budget allows; the result's ``method`` says what ran.
    target_mcse : float
        The largest acceptable standard error of the log marginal likelihood.
    potentials : dict, optional
        The role of each ``pm.Potential``, ``"prior"`` or ``"likelihood"``, by name.
    cores : int, optional
        Workers; by default one a core, up to 8. The numbers do not depend on it.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool
        Show progress once a run has taken a second.
    max_seconds, max_evaluations : optional
        The budget, in seconds and in evaluations of the density; None for no limit. If it runs
        out first, the result says that it is less precise than asked, or that it is unreliable.

    Raises
    ------
    UnsupportedModelError
        If the model has no marginal likelihood.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as iq:
    ...     mu = pm.Normal("mu", 100, 15)
    ...     score = pm.Normal("score", mu, 10, observed=135)
    >>> round(evidence(iq, random_seed=1).log_marginal_likelihood, 1)
    -5.7
    """
    options = Options(method, target_mcse, cores, progressbar, max_seconds, max_evaluations)
    with options.session(generator(random_seed)) as session:
        result = estimate(audit(model, potentials), idata, session)
    warn_if_unreliable(result)
    return result


def estimate(audited: Audited, idata: Any, session: Session) -> Evidence:
    """``evidence``, within a session and with no warning."""
    described = audited.source.describe()
    if session.options.method != "auto" and not described.target.dim:
        described = audited.source.describe(rewrite=False)
    return estimate_with_integral(audited, described, idata, session)[0]


def estimate_with_integral(
    audited: Audited, described: Described, idata: Any, session: Session, share: float = 1.0
) -> tuple[Evidence, Integral]:
    """The same from a description of the joint density, and its integral to ``share``."""
    run, rng, first, spent = (
        session.run,
        session.rng,
        len(session.run.steps),
        session.run.evaluations,
    )
    draws = audited.draws(idata, audited.density, rng)
    notes = audited.notes
    if idata is not None and draws is None and audited.density.target.dim:
        notes += ("The chains in idata are stuck, too short or not finite, and were not used.",)
    check_prior_draws(audited.density, rng.spawn(1)[0])
    _record_description(audited, described, session)

    factors = audited.factors
    measured = [_measure(each, session, _PRIOR_SHARE / len(factors) ** 0.5) for each in factors]
    corrections = (*audited.corrections, *(correction for correction, _ in measured))
    log_mass = sum(correction.log_mass for correction in corrections)
    prior_mcse = math.hypot(*(correction.mcse for correction in corrections))
    used = min(prior_mcse / session.options.target_mcse, _PRIOR_SHARE)
    share = min(share, (1 - used**2) ** 0.5)
    integral = session.integrate(
        described.target, share=share, leads=Leads(_converted(draws, described, rng))
    )

    problems = [f"For the prior's mass: {text}" for _, each in measured for text in each.problems]
    problems += integral.problems or source_problems(
        described, integral, integral.log - log_mass, session
    )
    mcse = math.hypot(integral.mcse, prior_mcse)
    failed, shortfall = session.verdict(mcse, tuple(problems))

    def chains(most: int, rng: Generator) -> FloatArray:
        with np.errstate(all="ignore"):
            return described.to_written(integral.chains(CHAINS, most // CHAINS, rng), rng)

    result = Evidence(
        integral.log - log_mass,
        math.inf if failed else mcse,
        integral.method,
        failed,
        {**integral.diagnostics, "evaluations": run.evaluations - spent},
        (*notes, *integral.notes, *shortfall),
        audited.deferred_idata(audited.density, chains, rng.spawn(1)[0])
        if integral.has_draws
        else None,
        corrections,
        audited.data,
        audited.priors,
        tuple(run.steps[first:]),
    )
    return result, integral


def _record_description(audited: Audited, described: Described, session: Session) -> None:
    record, written, target = session.run.record, audited.density, described.target
    structure = f"{target.factors.scopes.shape[0]:,} factors" if target.factors else "no structure"
    record(
        "describe",
        "Audited the model and read its graph",
        f"{counted(written.target.dim, 'coordinate')}, {structure}",
    )
    if described.dropped:
        record("simplify", "Dropped variables with no data below them", quoted(described.dropped))
    if described.has_merged_rows:
        record("simplify", "Merged rows of data", "fewer, weighted rows have the same sum")
    if described.rewritten:
        record(
            "simplify",
            "Wrote variables in terms of standard draws and labels",
            quoted(described.rewritten),
        )


def _converted(draws: FloatArray | None, described: Described, rng: Generator) -> FloatArray | None:
    """The user's chains as points of the described target, if they all have one."""
    if draws is None or not described.target.dim:
        return None
    with np.errstate(all="ignore"):
        x = described.from_written(draws.reshape(-1, draws.shape[2]), rng)
    x = x.reshape(*draws.shape[:2], -1)
    x = x[:, np.isfinite(x).all(axis=(0, 2))]
    return x if x.size else None


def _measure(factor: Factor, session: Session, share: float) -> tuple[Correction, Integral]:
    """The mass of a part of the prior that no formula gives."""
    density = Density.of(factor.graph)
    check_prior_draws(density, session.rng.spawn(1)[0])
    integral = session.integrate(density.described, share=share)
    if integral.has_draws:
        check_posterior_edge(density, integral.typical(256, session.rng), session.rng)
    if integral.log == -np.inf:
        raise UnsupportedModelError(
            f"No point was found at which the prior is above zero, given that {factor.cause}. "
            "Check that its constraints can be met, and that none is an equality. Write a long "
            "ordering with pm.distributions.transforms.ordered."
        )
    return Correction(tuple(factor.causes), factor.cause, integral.log, integral.mcse), integral
