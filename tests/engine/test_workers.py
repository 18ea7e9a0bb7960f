"""Work that is shared among forked copies gives the same numbers, whatever becomes of a copy."""

import multiprocessing
import os
import threading

import pytest

from bayesodds.engine import forking, run
from bayesodds.engine.forking import can_fork, in_forks
from tests.engine import problems
from tests.models.helpers import assert_right, evidence

pytestmark = pytest.mark.skipif(not can_fork(), reason="Only Linux forks.")


def test_each_job_but_the_first_runs_in_a_copy_of_its_own():
    places = in_forks([lambda is_copy: (is_copy, os.getpid())] * 3)
    assert places[0] == (False, os.getpid())
    assert [is_copy for is_copy, _ in places] == [False, True, True]
    assert len(set(places)) == 3
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    "mishap",
    [lambda: os._exit(1), lambda: 1 / 0, lambda: threading.Event().wait(), lambda: lambda: None],
    ids=["dies", "raises", "hangs", "cannot be pickled"],
)
def test_a_job_is_done_again_if_its_copy_gives_nothing(mishap, monkeypatch):
    monkeypatch.setattr(forking, "_PATIENCE", 0.5)
    assert in_forks([lambda _: 1, lambda is_copy: mishap() if is_copy else 2]) == [1, 2]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_forks([lambda _: 1, lambda _: 1 / 0])


@pytest.mark.parametrize("problem", [problems.pooled_rates, problems.counts_in_a_series])
def test_copies_change_neither_the_estimate_nor_the_count(problem, monkeypatch):
    batches, (model, truth) = [], problem()
    monkeypatch.setattr(run, "_PROCESS_WORK", 1e6)
    monkeypatch.setattr(run, "in_forks", lambda jobs: batches.append(jobs) or in_forks(jobs))
    one, two = (evidence(model, cores=cores) for cores in (1, 2))
    assert batches
    assert_right(two, truth)
    assert one.log_marginal_likelihood == two.log_marginal_likelihood
    assert one.diagnostics["evaluations"] == two.diagnostics["evaluations"]
