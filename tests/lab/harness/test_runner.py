import os
from functools import partial

import pytest

from stapes.errors import AudioError
from stapes.lab.harness.runner import Failure, run_jobs


def test_a_job_that_raises_costs_only_itself():
    def refuse():
        raise AudioError("no sound")

    outcomes = run_jobs({"a": refuse, "b": lambda: 1 / 0, "c": lambda: 3}, "", 1)
    assert outcomes == {"a": Failure("no sound"), "b": Failure("ZeroDivisionError: division by zero"), "c": 3}


@pytest.mark.slow
def test_a_job_that_kills_its_worker_costs_only_itself():
    outcomes = run_jobs({0: partial(os._exit, 1), 1: partial(abs, -1), 2: partial(abs, -2)}, "", 2)
    assert "crashed" in outcomes.pop(0).message
    assert outcomes == {1: 1, 2: 2}
