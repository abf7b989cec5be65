"""Custom DALI operators.

The build adds `_runtime`, which loads the variant that fits the host, and `_operators`, which has
a function for each operator in cpp/.
"""

try:
    from ._runtime import load as load
    from ._runtime import native as native
    from ._runtime import plugin_path as plugin_path
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{__path__[0]} is the source of {__name__}, not its built package. "
        "Install it with `pip install -e .`, or install the wheels and run Python from another "
        "folder."
    ) from error

from . import fn as fn
from ._operators import *  # noqa: F403
