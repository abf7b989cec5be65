"""The machinery behind the loaders.

`datasets` and `sources` list a data set; `plan` orders an epoch; `recipe` and `graph` describe the
DALI pipeline, `engine` drives it, `lookahead` chooses when, `repairs` deals with bad files, and
`loader` is what a training loop holds.
"""

from .. import _work_queues

# At import, because a script has started CUDA by the time that it makes a loader.
QUEUES_CAME_LATE = _work_queues.request_here()
