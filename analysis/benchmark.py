"""Cost of a right log Z, side by side with the peers, on one core.

Cost is CPU seconds after compilation x max(1, (RMSE / 0.01)^2): the time that averaging repeated
runs would need to reach an error of 0.01, if they had no bias.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from . import peers
from .runs import chosen_cases, chosen_seeds, options, ours, print_table, repeat, rmse, verdict

TOOLS = {
    "bayesodds": ours,
    "smc": peers.sample_smc,
    "nutpie": peers.nutpie_bridge,
    "nautilus": peers.nautilus,
    "dynesty": peers.dynesty,
}
PEERS = list(TOOLS)[1:]
NESTED = ("nautilus", "dynesty")
SMALL_CASES = ["bod", "turtles_null", "eight_schools_noncentred"]
TOO_SLOW = {("smc", "vague_100k")}  # one chain takes over five minutes


def cost(seconds: float, error: float) -> float:
    return float(seconds * np.maximum(1, (error / 0.01) ** 2))


def targets(rows: list[Any]) -> Iterator[dict[str, Any]]:
    """How many times cheaper bayesodds is. A case on which bayesodds failed makes this NaN."""

    def ratios(tool: str, limit: float = np.inf) -> list[float]:
        return [r["cost over ours"] for r in rows if r["tool"] == tool and r["RMSE"] < limit]

    if found := ratios("smc"):
        median = np.median(found)
        yield verdict(f"100 times sample_smc, median of {len(found)} cases", median, median >= 100)
    for tool, limit, aim in (("nutpie", 0.035, 3), *((tool, np.inf, 2) for tool in NESTED)):
        if found := ratios(tool, limit):
            mean = np.exp(np.mean(np.log(found)))
            which = f"{len(found)} cases" + (f" with RMSE under {limit}" if limit < np.inf else "")
            yield verdict(f"{aim} times {tool}, geometric mean of {which}", mean, mean >= aim)


def main() -> None:
    parser = options(__doc__, ["reference"], repeats=5)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="who else runs")
    parser.add_argument(
        "--nested-cases", nargs="*", default=SMALL_CASES, help="those given to nested samplers"
    )
    parser.add_argument(
        "--budget", type=float, default=10, help="CPU seconds after which a peer stops repeating"
    )
    args = parser.parse_args()

    def rows() -> Iterator[dict[str, Any]]:
        for case in chosen_cases(args):
            costs = {}
            for tool in ["bayesodds", *args.peers]:
                unwanted = tool in NESTED and case.name not in args.nested_cases
                if unwanted or (tool, case.name) in TOO_SLOW:
                    continue
                budget = np.inf if tool == "bayesodds" else args.budget
                runs = repeat(case, TOOLS[tool], chosen_seeds(args), budget)
                seconds, error = np.mean([run.seconds for run in runs]), rmse(runs, case.log_z)
                costs[tool] = cost(seconds, error)
                yield {
                    "case": case.name,
                    "tool": tool,
                    "runs": len(runs),
                    "RMSE": error,
                    "CPU seconds": seconds,
                    "cost": costs[tool],
                    "cost over ours": costs[tool] / costs["bayesodds"],
                }

    with threadpool_limits(1):
        print_table(targets(print_table(rows())))


if __name__ == "__main__":
    main()
