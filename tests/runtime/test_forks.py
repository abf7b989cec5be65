"""A process may fork while another of its threads makes the first call of an operator."""

import pytest

# The first call is held up inside the import of one module, and the fork is asked for just then.
SCRIPT = """
import os, signal, sys, threading, time
import daliforge_ops

held_up, call = sys.argv[1:]
reached = threading.Event()

def hold_up(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith(held_up) and not reached.is_set():
        reached.set()
        time.sleep(0.3)
        if "logging" in sys.modules:
            sys.modules["logging"].getLogger("takes the lock")

sys.addaudithook(hold_up)
thread = threading.Thread(target=lambda: eval(call))
thread.start()
assert reached.wait(30)
signal.alarm(30)
if os.fork() == 0:
    signal.alarm(15)
    eval(call)
    os._exit(0)
assert os.wait()[1] == 0, "The child hung."
"""


@pytest.mark.parametrize(
    ("held_up", "call"),
    [
        ("_runtime/loader.py", "daliforge_ops.load()"),
        ("nvidia/dali/pipeline.py", "daliforge_ops.load()"),
        ("daliforge_ops/_arrays.py", "daliforge_ops.resize"),
    ],
)
def test_the_child_can_make_the_same_call(ops_env, held_up, call):
    ops_env("cuda13-dali2.4.0").run("-c", SCRIPT, held_up, call)
