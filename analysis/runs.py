"""What the validation and benchmark scripts share: options, timed runs and tables."""

import argparse
import math
import multiprocessing
import os
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

import bayesodds as bo

from .cases import MODELS, Case, load_cases

METHODS = ("auto", "importance", "bridge", "smc")


@dataclass(frozen=True)
class Run:
    """One estimate of log Z and its CPU seconds after compilation. NaN if it raised an error."""

    log_z: float
    seconds: float
    mcse: float = math.nan
    reliable: bool = False
    evaluations: float = math.nan


type Runner = Callable[[int], Run]  # takes a seed


def options(description: str | None, cases: list[str], repeats: int) -> argparse.ArgumentParser:
    """A parser with the options that every script has."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--cases", nargs="*", default=cases, help="model names, or: all, reference, other"
    )
    parser.add_argument("--folder", default=MODELS, help="where the model files are")
    parser.add_argument("--repeats", "--seeds", type=int, default=repeats, help="runs of each")
    parser.add_argument("--first-seed", type=int, default=0, help="seed of the first run")
    return parser


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    """The cases that ``--cases`` names, with its three words for sets of them expanded."""
    every = load_cases(args.folder)
    sets = {
        "all": [case.name for case in every],
        "reference": [case.name for case in every if case.reference],
        "other": [case.name for case in every if not case.reference],
    }
    names = dict.fromkeys(name for word in args.cases for name in sets.get(word, [word]))
    return load_cases(args.folder, names)


def chosen_seeds(args: argparse.Namespace) -> range:
    return range(args.first_seed, args.first_seed + args.repeats)


def cpu_seconds() -> float:
    """CPU time of this process's threads and of its finished child processes."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_gb() -> float:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def evidence(model: Any, seed: int, **keywords: Any) -> bo.Evidence:
    """``bo.evidence``, quietly: the tables report what is unreliable."""
    with warnings.catch_warnings(action="ignore", category=bo.UnreliableEstimateWarning):
        return bo.evidence(model, random_seed=seed, progressbar=False, **keywords)


def ours(model: Any, **keywords: Any) -> Runner:
    """bayesodds on one core. An untimed call comes first, to compile."""
    compiled = False

    def run(seed: int) -> Run:
        nonlocal compiled
        if not compiled:
            evidence(model, seed + 1_000_003, cores=1, **keywords)
            compiled = True
        start = cpu_seconds()
        found = evidence(model, seed, cores=1, **keywords)
        return Run(
            found.log_marginal_likelihood,
            cpu_seconds() - start,
            found.mcse,
            found.reliable,
            found.diagnostics.get("evaluations", math.nan),
        )

    return run


def repeat(
    case: Case, prepare: Callable[[Any], Runner], seeds: Iterable[int], budget: float = math.inf
) -> list[Run]:
    """A run for each seed, until they have used ``budget`` CPU seconds or one raises an error."""
    runs = []
    try:
        runner = prepare(case.build())
        start = cpu_seconds()
        for seed in seeds:
            runs.append(runner(seed))
            if cpu_seconds() - start > budget:
                break
    except Exception as error:  # one failure is a row of the table, not the end of it
        print(f"{case.name}: {error!r:.300}", file=sys.stderr)
        runs.append(Run(math.nan, math.nan))
    return runs


def rmse(runs: list[Run], truth: float) -> float:
    return float(np.sqrt(np.mean([(run.log_z - truth) ** 2 for run in runs])))


def in_new_process(task: Callable[..., Any], *args: Any, **environment: str) -> Any:
    """The result of ``task(*args)`` in a fresh interpreter, with extra environment variables."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_set_environment, environment).result()
        return pool.submit(task, *args).result()


def _set_environment(variables: dict[str, str]) -> None:
    os.environ.update(variables)


def print_table(rows: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Print Markdown a row at a time, as the rows are computed, and return them."""
    printed: list[Mapping[str, Any]] = []
    for row in rows:
        if not printed:
            print("| " + " | ".join(row) + " |\n|" + " --- |" * len(row))
        print("| " + " | ".join(map(_cell, row.values())) + " |", flush=True)
        printed.append(row)
    print()
    return printed


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "**no**"
    if isinstance(value, float):
        return (
            "-" if math.isnan(value) else f"{value:,.0f}" if 999 < value < 1e9 else f"{value:.3g}"
        )
    return str(value)


def verdict(target: str, found: Any, met: Any) -> dict[str, Any]:
    """A row of a table of targets."""
    return {"target": target, "found": found, "met": bool(met)}
