"""The machinery behind the loaders, with a folder for each stage that a sample passes.

A folder imports only from those before it: datasets, order, then either recipe and pipeline or
record and replay, and last batches.
"""

from .. import _work_queues

# At import, because a script has started CUDA by the time that it makes a loader.
QUEUES_CAME_LATE = _work_queues.request_here()
