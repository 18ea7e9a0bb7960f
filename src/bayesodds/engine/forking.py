"""Share out jobs among forked copies of this process, which escape Python's global lock.

A copy inherits every fitted closure, so only results are pickled. It lives for one batch of jobs.
"""

import multiprocessing
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

_PATIENCE = 3.0  # times this process's own share, and as many seconds, that a copy may take


def can_fork() -> bool:
    """Elsewhere than on Linux, system libraries do not survive a fork."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def in_forks[R](jobs: Sequence[Callable[[bool], R]]) -> list[R]:
    """The first job runs here, and each other in a copy. Each is told whether it is in one.

    A job whose copy fails, dies or hangs on an inherited lock is done again here.
    """
    with ExitStack() as stack:
        pipes, start = [_started(job, stack) for job in jobs[1:]], time.monotonic()
        results = [jobs[0](False)]
        deadline = start + _PATIENCE * (1 + time.monotonic() - start)
        for job, pipe in zip(jobs[1:], pipes, strict=True):
            try:
                if not pipe.poll(max(deadline - time.monotonic(), 0)):
                    raise EOFError
                results.append(pipe.recv())
            except (EOFError, OSError):
                results.append(job(False))
        return results


def _started(job: Callable[[bool], object], stack: ExitStack) -> Connection:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    stack.enter_context(ours)

    def serve() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        with suppress(Exception):  # it is raised again where the user can see it
            theirs.send(job(True))

    process = context.Process(target=serve, daemon=True)
    with theirs, suppress(OSError), warnings.catch_warnings(action="ignore"):
        process.start()
        stack.callback(process.join)
        stack.callback(process.kill)
    return ours
