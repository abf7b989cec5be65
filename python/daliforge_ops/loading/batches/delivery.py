"""Computes fetched batches on their device. On a GPU that does not wait for the model's kernels."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ..pipeline.placement import prepare_thread
from ..replay.packed import Packed, Unpacked
from .fetching import ARRIVED, Fetched, Ticket
from .lookahead import Lookahead
from .throttle import Budget


class Delivery:
    def __init__(self, device: torch.device) -> None:
        self.device, self.budget = device, Budget()
        self._stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None
        ahead = partial(_unpack_arrived, device, self._stream)
        self._lookahead = Lookahead(ahead, partial(prepare_thread, device))
        self._counts: dict[int, int] = {}  # Of each worker's last batch.

    def __call__(self, fetched: Fetched, workers: int) -> Any:
        if not isinstance(fetched.batch, Packed):
            return _emptied(fetched.batch) if fetched.is_empty else fetched.batch
        if self._stream and workers:  # They take turns, so the next batch is known.
            token, worker, self._counts[worker] = fetched.ticket
            following = (worker + 1) % workers
            ARRIVED[fetched.ticket] = fetched
            likely = token, following, self._counts.get(following, 0) + 1
            self._lookahead.take(fetched.ticket, likely)
        batch, tensors = _unpack(fetched.batch, self.device, self._stream)
        for tensor in tensors if self._stream else ():
            if tensor.layout == torch.strided:
                tensor.record_stream(torch.cuda.current_stream(self.device))
        return _emptied(batch) if fetched.is_empty else batch


def _unpack_arrived(device: torch.device, stream: Any, ticket: Ticket) -> None:
    if fetched := ARRIVED.get(ticket):
        _unpack(fetched.batch, device, stream)


def _unpack(packed: Packed, device: torch.device, stream: Any) -> Unpacked:
    if packed.unpacked:
        return packed.unpacked
    with torch.inference_mode(False):  # That is a thread's own, and would differ among batches.
        if stream is None:
            return packed.unpack(device)
        try:
            with torch.cuda.stream(stream):
                return packed.unpack(device)
        finally:
            stream.synchronize()


def _emptied(batch: Any) -> Any:
    """A batch of one sample, without it."""

    def is_texts(one: Any) -> bool:
        return isinstance(one, (list, tuple)) and len(one) == 1 and isinstance(one[0], str)

    def emptied(one: Any) -> Any:
        return one[:0] if is_texts(one) or len(getattr(one, "shape", ())) else one

    return tree_map(emptied, batch, is_leaf=is_texts)
