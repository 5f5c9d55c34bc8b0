import sys
import time

import pytest

from stapes.util.child_process import ChildProcess

ECHO = """
import os, threading, time
from stapes.util.child_process import end_with_parent, parent_connection
parent = parent_connection()
print("chatter", flush=True)
parent.send((parent.recv(), os.environ["GIVEN"], os.environ["SET"]))
threading.Thread(target=time.sleep, args=[600]).start()
end_with_parent(parent)
"""


@pytest.mark.parametrize("silent", [False, True])
def test_a_child_answers_prints_no_result_and_ends_with_its_connection(silent, capfd, monkeypatch):
    monkeypatch.setenv("SET", "user's")
    child = ChildProcess([sys.executable, "-c", ECHO], silent=silent, defaults={"GIVEN": "1", "SET": "1"})
    child.connection.send("order")
    assert child.connection.recv() == ("order", "1", "user's")
    assert capfd.readouterr() == ("", "" if silent else "chatter\n")
    child.connection.close()
    deadline = time.monotonic() + 30
    while child.is_running and time.monotonic() < deadline:
        time.sleep(0.01)
    assert child.kill() == 0


def test_a_child_that_hangs_is_killed():
    assert ChildProcess([sys.executable, "-c", "import time; time.sleep(600)"]).kill() == -9
