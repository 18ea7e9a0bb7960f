"""How time and memory grow with a model's size, and what a second core gains.

Each size runs in its own process, and its wall time includes compilation. ``--cases`` names the
models on which one core is set against two.
"""

import time
from typing import Any

import numpy as np

from .cases import Case
from .runs import (
    chosen_cases,
    chosen_seeds,
    evidence,
    in_new_process,
    options,
    peak_gb,
    print_table,
)

CASES = ["turtles_random", "stochastic_volatility", "periodic", "poisson_autoregression"]


def size_row(kind: str, size: int, seed: int) -> dict[str, Any]:
    from . import large_models  # here, so that the parent process stays small

    model, truth = getattr(large_models, kind)(size)
    start = time.perf_counter()
    found = evidence(model, seed)
    return {
        "model": kind,
        "parameters or rows": f"{size:,}",
        "error": found.log_marginal_likelihood - truth,
        "mcse": found.mcse,
        "reliable": found.reliable,
        "wall seconds": time.perf_counter() - start,
        "peak GB": peak_gb(),
    }


def cores_row(case: Case, seeds: range) -> dict[str, Any]:
    model = case.build()
    evidence(model, seeds[0])  # compiles

    def timed(seed: int, cores: int) -> tuple[float, float, float]:
        start = time.perf_counter()
        found = evidence(model, seed, cores=cores)
        return time.perf_counter() - start, found.log_marginal_likelihood, found.mcse

    one, two = np.array([[timed(seed, 1), timed(seed, 2)] for seed in seeds]).swapaxes(0, 1)
    return {
        "case": case.name,
        "wall seconds, one core": one[:, 0].mean(),
        "two cores": two[:, 0].mean(),
        "speed-up": one[:, 0].sum() / two[:, 0].sum(),
        "identical numbers": np.array_equal(one[:, 1:], two[:, 1:]),
    }


def main() -> None:
    parser = options(__doc__, CASES, repeats=1)
    parser.add_argument(
        "--parameters", nargs="*", type=int, default=[100, 1000, 10_000], help="of each hierarchy"
    )
    parser.add_argument(
        "--rows", nargs="*", type=float, default=[1e5, 1e6, 1e7], help="of each regression"
    )
    args = parser.parse_args()
    seeds = chosen_seeds(args)
    print_table(
        in_new_process(size_row, kind, int(size), seed)
        for kind, sizes in (("hierarchy", args.parameters), ("regression", args.rows))
        for size in sizes
        for seed in seeds
    )
    print_table(cores_row(case, seeds) for case in chosen_cases(args))


if __name__ == "__main__":
    main()
