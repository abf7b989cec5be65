"""Delay a fork while another thread is importing modules for this package.

The first call of an operator imports the rest of the package, and DALI. A child that is forked
meanwhile inherits those modules half imported and locked, and waits for them forever.
"""

import _thread
import os
import sys
import time

_PACKAGE = __name__.rsplit(".", 2)[0] + "."
_LONGEST_WAIT = 60  # In seconds. The other thread may itself be waiting for the one that forks.


def _is_importing(thread: int) -> bool:
    frame, in_import = sys._current_frames().get(thread), False
    while frame is not None:
        if in_import and f"{frame.f_globals.get('__name__')}.".startswith(_PACKAGE):
            return True
        in_import |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return False


def _wait() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    others = sys._current_frames().keys() - {_thread.get_ident()}
    while any(map(_is_importing, others)) and time.monotonic() < deadline:
        time.sleep(0.01)


def wait_for_imports_before_forks() -> None:
    """The wait comes before the fork handlers of all modules that have been imported so far."""
    os.register_at_fork(before=_wait)
