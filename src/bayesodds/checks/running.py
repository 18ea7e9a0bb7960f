"""What the checks share: the analysis that they repeat, and the record of what went wrong."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd
from numpy.random import Generator

from ..api.progress import reporter
from ..errors import quoted
from ..results import text
from ..results.comparison import Comparison
from ..results.inputs import number
from ..results.notebook import Displayed
from ..tasks import describe, fan_out, running

type Analysis = Callable[..., Comparison]

MOST_FITS = 1_000_000
_NAMED = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Displayed):
    """The result of many fits.

    Attributes
    ----------
    failures : dict
        The error of each fit that gave no answer, by the fit's name. The rest are kept.
    doubts : dict
        The problems of each fit whose answer is unreliable, by the fit's name.
    notes : tuple of str
    """

    failures: Mapping[str, str] = field(default_factory=dict)
    doubts: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def problems(self) -> tuple[str, ...]:
        """The first few failures and doubts, in words."""
        lines = []
        for found, verb in ((self.failures, "failed"), (self.doubts, "is in doubt")):
            lines += [f"The fit for {name} {verb}: {found[name]}" for name in list(found)[:_NAMED]]
        for found, kind in ((self.failures, "failures"), (self.doubts, "doubts")):
            if len(found) > _NAMED:
                lines.append(f"The result's {kind} name {len(found) - _NAMED:,} more.")
        return tuple(lines)

    @property
    def reliable(self) -> bool:
        """Whether every fit gave an answer that passed its checks."""
        return not self.problems

    def summary(self) -> pd.DataFrame:
        """The findings as a tidy table."""
        raise NotImplementedError

    def sentences(self) -> list[str]:
        """The findings in words."""
        if not self.has_answer:
            return text.no_answer(self.problems)
        return self.answered()._story() + text.remarks(self.notes, self.problems)

    def answered(self) -> Self:
        """The same without the fits whose error is unknown, which are never printed or drawn."""
        return self

    def _tables(self) -> list[pd.DataFrame]:
        return [self.answered().summary()]

    def _story(self) -> list[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        if not self.has_answer:
            return "\n".join(self.sentences())
        table = self._tables()[0].rename(columns=text.plain)
        table = table.map(lambda cell: text.plain(cell) if isinstance(cell, str) else cell)
        shown = table.to_string(index=False, max_rows=12, float_format="{:.4g}".format)
        return "\n".join([shown, "", *self.sentences()] if len(table) else self.sentences())


def as_analysis(analysis: Any, options: Mapping[str, Any]) -> Analysis:
    """A user's function as it is, or one that refits their PyMC models with other data."""
    if isinstance(analysis, Comparison):
        raise TypeError(
            "A finished Comparison cannot be fitted again. Pass a function that makes one, such "
            "as lambda scale: bo.ttest(x, y, prior_scale=scale), or a dict of PyMC models."
        )
    if not callable(analysis):
        from .refit import Refit

        return Refit(analysis, options)
    if options:
        raise TypeError(
            f"Unexpected keyword {quoted(options)}. Options of compare() are passed on only with "
            "a dict of models; with a function, use them inside it."
        )
    return analysis


def apply(analysis: Analysis, arguments: Any) -> Comparison:
    """Call with a dict as keywords, a tuple as arguments, and anything else as one argument."""
    if isinstance(arguments, Mapping):
        result = analysis(**arguments)
    else:
        result = analysis(*arguments) if isinstance(arguments, tuple) else analysis(arguments)
    if not isinstance(result, Comparison):
        raise TypeError(
            f"The function returned {type(result).__name__}, not a Comparison. Return the result "
            "of bo.compare, bo.hypothesis or one of the default tests."
        )
    return result


def repeat[T](
    calls: Sequence[Callable[[Generator], T]],
    title: str,
    rng: Generator,
    n_jobs: int | None,
    progressbar: bool,
) -> list[T | Exception]:
    """Each call's result or error. If none has a result, the first error is raised."""
    with reporter(title, progressbar and not running().quiet) as report:
        results = fan_out(calls, rng, n_jobs, report, are_alike=True)
    errors = [result for result in results if isinstance(result, Exception)]
    if len(errors) == len(results):
        errors[-1].add_note(f"All {len(errors):,} fits failed, and this was the last one's error.")
        raise errors[-1]
    return results


def record(labels: Iterable[str], results: Iterable[Any]) -> dict[str, Any]:
    """The ``failures`` and ``doubts`` of a ``Check``, from errors and results with ``problems``."""
    failures, doubts = {}, {}
    for label, result in zip(labels, results, strict=True):
        if isinstance(result, Exception):
            failures[label] = describe(result)
        elif result.problems:
            doubts[label] = " ".join(result.problems)
    return {"failures": failures, "doubts": doubts}


def whole(value: Any, what: str, least: int = 1) -> int:
    """``value`` as an integer, or an error that names ``what``."""
    if not (number(value, what) >= least and value == int(value)):
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def sample_sizes(n: Any) -> list[int]:
    """One size or several, distinct and in rising order."""
    sizes = sorted({whole(each, "n") for each in (n if pd.api.types.is_list_like(n) else [n])})
    if not sizes:
        raise ValueError("n is empty. Give one or more sample sizes.")
    return sizes


def check_count(fits: int) -> None:
    if fits > MOST_FITS:
        raise ValueError(
            f"That would take {fits:,} fits, and the limit is {MOST_FITS:,}. Use a coarser grid "
            "or fewer runs."
        )
