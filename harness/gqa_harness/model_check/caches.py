"""The inputs that a model carries from step to step, and their sizes at the start."""

import re
from dataclasses import dataclass

from onnx import TensorProto

from ..errors import UserError
from ..operators.base import Hints
from ..operators.node_reader import attributes_of
from .model import TappedModel
from .taps import Tap

SPARE_ROWS = 5  # of a cache that does not grow
CPU_SLACK = 16  # the rows beyond its window that genai gives a sliding cache on the CPU
DENSE = ("batch", "head", "row", "channel")


@dataclass(frozen=True)
class CacheInput:
    present: str  # the output that continues it
    axes: tuple[str, ...]
    tap: Tap | None = None  # the node that it feeds directly
    in_place: bool = False
    window: int | None = None  # for which it is sized, if not for the whole sequence


def find_caches(model: TappedModel, hints: Hints) -> dict[str, CacheInput]:
    caches = {}
    for name in model.inputs:
        if (present := _present(model, name)) != name and present in model.outputs:
            rank = len(model.scope.known(name).shape or DENSE)
            # K and V may lie in one tensor. With fewer axes, it is a convolution's state or the like.
            axes = {4: DENSE, 5: ("side", *DENSE)}.get(rank, ("batch", *["state"] * (rank - 1)))
            caches[name] = CacheInput(present, axes)
    for tap in model.judged:
        attributes = attributes_of(tap.node)
        slides = bool(attributes.get("sliding_window_cache"))
        has_lengths = not tap.inputs.keys().isdisjoint({"seqlens_k", "past_sequence_length"})
        shared = has_lengths and model.genai.search.past_present_share_buffer
        window = attributes.get("local_window_size") if slides else None
        window = window or (model.genai.model.decoder.window_of(layer_of(tap)) if shared else None)
        shared |= hints.shared or slides or "past_sequence_length" in tap.inputs
        for role, output in tap.operator.outputs.items() if tap.is_operator else ():
            past = tap.inputs.get(output.continues, "")
            present = tap.outputs.get(role, f"{past} afterwards")
            if past in model.inputs and (output.in_place or present in model.outputs):
                caches[past] = CacheInput(present, output.axes, tap, output.in_place or shared, window)
    if hints.shared and not any(cache.in_place for cache in caches.values()):
        raise UserError("--shared needs caches that go straight into an attention node, and out of it")
    return caches


def _present(model: TappedModel, name: str) -> str:
    decoder = model.genai.model.decoder
    for key, pattern in decoder.inputs.items():
        found = re.fullmatch(re.escape(str(pattern)).replace("%d", r"(\d+)"), name)
        if found and found.lastindex and (present := decoder.outputs.get(key.replace("past", "present"))):
            return str(present).replace("%d", found[1])
    return re.sub(r"^past(_key_values)?", "present", name)


def layer_of(tap: Tap) -> int | None:
    """As genai counts, by the number in the name of the cache."""
    number = re.search(r"\d+", tap.inputs.get("past_key") or tap.inputs.get("key_cache") or "")
    return int(number[0]) if number else None


def slack_of(model: TappedModel, on_cpu: bool) -> int:
    stated = model.genai.model.decoder.sliding_window
    return (stated and stated.cache_slack) or CPU_SLACK * on_cpu


@dataclass(frozen=True)
class Sizes:
    """What settles the axes that a model leaves open."""

    model: TappedModel
    hints: Hints
    batch: int | None  # None if there is no prompt to tell
    tokens: int  # of all steps
    slack: int

    def of(self, name: str, cache: CacheInput) -> list[int]:
        known = self.model.scope.known(name)
        if known.shape is not None and len(known.shape) != len(cache.axes):
            raise UserError(f"cannot make up the cache {name}, as its rank is not 4. Give it with --inputs")
        stated = map(known.size, range(len(cache.axes)))
        try:
            return [
                self._open(name, cache, axis) if size is None else size for axis, size in enumerate(stated)
            ]
        except ValueError as error:
            raise UserError(f"cannot make up the cache {name}: {error}") from None

    def _open(self, name: str, cache: CacheInput, axis: int) -> int:
        kind, known, room = cache.axes[axis], self.model.scope.known(name), self.tokens + SPARE_ROWS
        if self.batch and "block" in cache.axes and kind in ("block", "row"):
            return self.hints.block_size if axis else -(-room // (known.size(1) or self.hints.block_size))
        if self.batch and kind == "batch":
            return self.batch
        if self.batch and kind == "row":
            if cache.window and cache.tap and attributes_of(cache.tap.node).get("sliding_window_cache"):
                return cache.window + self.slack
            return min(room, cache.window + self.slack if cache.window else room) * cache.in_place
        if self.batch and cache.tap:
            heads = cache.tap.operator.case_of(cache.tap.node, self.model.scope, self.hints)["heads"]
            is_value = cache.tap.inputs.get("past_value") == name and "value" in heads
            channels = heads["value" if is_value else "size"] // (2 if known.type == TensorProto.UINT8 else 1)
            return int(heads["kv"] if kind == "head" else channels)
        if self.batch and kind == "channel" and self.hints.head_size:
            return self.hints.head_size
        raise ValueError(
            f"its shape is left open. Give {'--head-size' if kind == 'channel' else 'it with --inputs'}"
        )
