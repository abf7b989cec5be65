"""The operators, for use inside a DALI pipeline."""

from ._operators.fn import *  # noqa: F403
