import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from operator import attrgetter, methodcaller

import pytest

from napari_kneeasm.errors import InputError
from napari_kneeasm.io.cases import Case
from napari_kneeasm.runner.cases import run_all, run_cases
from napari_kneeasm.runner.executors import IsolatedProcesses
from napari_kneeasm.steps import finish

CASES = [Case(str(number)) for number in range(6)]


def reciprocal(case):
    return 1 / int(case.id)


def test_a_failure_stays_with_its_case_and_order_is_kept():
    steps = []
    outcomes = finish(run_cases(reciprocal, CASES, activity="Dividing"), steps.append)
    assert [each.value for each in outcomes] == [None, 1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]
    assert outcomes[0].error == "ZeroDivisionError: division by zero"
    assert [(each.done, each.total) for each in steps] == [(done, 6) for done in range(7)]


def test_run_all_raises_with_the_case():
    assert finish(run_all(attrgetter("id"), CASES, activity="")) == list("012345")
    with pytest.raises(InputError, match=r"^case 0: it has no image$"):
        finish(run_all(Case.read_image, CASES[:1], activity=""))


def test_closing_cancels_what_has_not_started():
    started, go_on = [], threading.Event()

    def work(case):
        started.append(case.id)
        return case.id == "0" or go_on.wait(30)

    with ThreadPoolExecutor(1) as executor:
        steps = run_cases(work, CASES, activity="", executor=executor)
        next(steps), next(steps)
        steps.close()
        go_on.set()
    assert started in (["0"], ["0", "1"])


@pytest.mark.parametrize(
    "pool",
    [
        IsolatedProcesses,
        partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
    ],
)
def test_a_worker_that_dies_loses_only_its_case(pool):
    # Workers cannot import this file, so each case carries what to do: its `image` is called.
    actions = [partial(int, 7), partial(os._exit, 1), partial(int, 8), partial(int, 9)]
    cases = [Case(str(number), action) for number, action in enumerate(actions)]
    with pool(1) as executor:
        outcomes = finish(run_cases(methodcaller("image"), cases, activity="", executor=executor))
    assert [each.value for each in outcomes] == [7, None, 8, 9]
    assert "crashed" in outcomes[1].error
