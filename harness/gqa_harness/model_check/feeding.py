"""The feeds of each step: what the user gave, and for the rest what a decoder's loop would make."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from gqa_references.problem import Array

from ..errors import UserError
from ..operators.base import Hints
from .model import Tap, TappedModel

Feeds = dict[str, Array]
TOKENS, MASK = "input_ids", "attention_mask"
SPARE_ROWS = 5  # of a cache that does not grow


@dataclass(frozen=True)
class Progress:
    """How far the sequences have come once a step is done."""

    mask: Array  # (batch, tokens), with 0 for padding
    new: int
    blocks: int  # of a paged cache

    @property
    def lengths(self) -> Array:
        return np.asarray(self.mask.sum(axis=1))


# By the name of the model's input, or else by that of the attention node's input which it feeds
COUNTED: dict[str, Callable[[Progress], Any]] = {
    MASK: lambda at: at.mask,
    "position_ids": lambda at: np.maximum(at.mask.cumsum(axis=1) - 1, 0)[:, -at.new :],
    "seqlens_k": lambda at: at.lengths - 1,
    "total_sequence_length": lambda at: [at.mask.shape[1]],
    "nonpad_kv_seqlen": lambda at: at.lengths,
    "past_seqlens": lambda at: at.lengths - at.new,
    "cumulative_sequence_length": lambda at: [0, at.new],
    # Backwards, so that no fault can hide behind consecutive ids
    "block_table": lambda at: [np.arange(at.blocks)[::-1]],
    "attention_metadata": lambda at: [at.new, at.mask.shape[1], at.mask.shape[1]],
}


@dataclass(frozen=True)
class CacheInput:
    present: str  # the output that continues it
    axes: tuple[str, ...] = ("batch", "head", "row", "channel")
    tap: Tap | None = None  # the node that it feeds directly
    in_place: bool = False


@dataclass
class Feeder:
    model: TappedModel
    given: list[Feeds]  # for the first steps
    decodes: int | None  # how many steps follow those; None for as many as is usual, if the model can
    hints: Hints
    seed: int
    decoded: list[Array] = field(default_factory=list)  # kept, so that a second pass takes the same tokens

    USUAL_DECODES = 3

    def __post_init__(self) -> None:
        self.roles = {wire: role for tap in self.model.taps for role, wire in tap.inputs.items()}
        self.roles |= {name: name for name in self.model.inputs if name in COUNTED}
        self.caches = self._find_caches()
        if self.decodes and not self.caches:
            raise UserError("the model returns no cache that it also takes, so it cannot decode")
        usual = self.USUAL_DECODES if self.caches else 0
        self.steps = len(self.given) + (usual if self.decodes is None else self.decodes)
        self.given = [{name: self._fitted(name, x) for name, x in each.items()} for each in self.given]
        self._check_all_can_be_made()
        self.rewind()

    def _find_caches(self) -> dict[str, CacheInput]:
        model, caches = self.model, {}
        for name in model.inputs:
            if (
                present := re.sub(r"^past(_key_values)?", "present", name)
            ) != name and present in model.outputs:
                caches[name] = CacheInput(present)
        for tap in (tap for tap in model.taps if not tap.obstacle):
            for role, output in tap.operator.outputs.items():
                past = tap.inputs.get(output.continues, "")
                present = tap.outputs.get(role, f"{past} afterwards")
                if past in model.inputs and (output.in_place or present in model.outputs):
                    caches[past] = CacheInput(present, output.axes, tap, output.in_place or self.hints.shared)
        if self.hints.shared and not any(cache.in_place for cache in caches.values()):
            raise UserError("--shared needs caches that go straight into an attention node, and out of it")
        return caches

    def _check_all_can_be_made(self) -> None:
        counting = True  # whether we know how long each sequence is
        for index in range(self.steps):
            given = self.given[index] if index < len(self.given) else {}
            lengths = {name for name in given if self.roles.get(name) in COUNTED} - {MASK, "position_ids"}
            counting = counting and not lengths and given.keys().isdisjoint(self.caches)
            counting = counting and TOKENS in self.model.inputs and (TOKENS in given or not given)
            for name in self.model.inputs:
                made = counting and (name == TOKENS or self.roles.get(name) in COUNTED)
                if not (made or name in given or name in self.caches):
                    raise UserError(
                        f"step {index + 1} lacks the input {name}, which cannot be made up. "
                        "Give it with --inputs FILE.npz, once for each step"
                    )

    @property
    def shared(self) -> dict[str, str]:
        """The feed that each output shares its buffer with."""
        return {cache.present: name for name, cache in self.caches.items() if cache.in_place}

    def rewind(self) -> None:
        self._carried: Feeds = {}
        self._mask: Array | None = None

    def feeds(self, index: int) -> Feeds:
        """Call it for each step in turn, with `advance` in between."""
        decode = index - len(self.given)
        feeds = (
            dict(self.given[index]) if decode < 0 else {TOKENS: self._fitted(TOKENS, self.decoded[decode])}
        )
        if TOKENS in feeds:
            at = self._progress(feeds)
            for name in self.model.inputs:
                if name not in feeds and (role := self.roles.get(name)) in COUNTED:
                    feeds[name] = self._counted(name, np.asarray(COUNTED[role](at)))
        for name in self.caches.keys() - feeds.keys():
            feeds[name] = self._fitted(name, self._carried[name]) if index else self._empty_cache(name)
        return {name: feeds[name] for name in self.model.inputs}

    def advance(self, index: int, feeds: Feeds, outputs: Mapping[str, Array]) -> None:
        self._carried = {name: outputs[cache.present] for name, cache in self.caches.items()}
        if index + 1 < len(self.given) + len(self.decoded) or index + 1 == self.steps:
            return
        last = feeds[TOKENS]
        shape = (*last.shape[:-1], self.model.scope.known(TOKENS).size(-1) or 1)
        tokens = made_up_tokens(self.model, shape, self.seed + index + 1)
        if "logits" in outputs and (logits := outputs["logits"]).ndim == last.ndim + 1:
            tokens[..., 0] = logits[..., -1, :].astype(np.float32).argmax(axis=-1)
        self.decoded.append(tokens)

    def _progress(self, feeds: Feeds) -> Progress:
        new = np.ones(np.atleast_2d(feeds[TOKENS]).shape, np.int64)
        if MASK in feeds and feeds[MASK].ndim == 2:
            used = np.flatnonzero(feeds[MASK].any(axis=0)).max(initial=0) + 1
            self._mask = feeds[MASK][:, :used].astype(np.int64)
        elif self._mask is not None and len(self._mask) != len(new):
            raise UserError(f"{TOKENS} has {len(new)} sequences, and had {len(self._mask)} a step before")
        else:
            self._mask = new if self._mask is None else np.concatenate([self._mask, new], axis=1)
        pools = (name for name, cache in self.caches.items() if "block" in cache.axes)
        return Progress(self._mask, len(new[0]), next((self._size(name, 0) for name in pools), 0))

    def _counted(self, name: str, values: Array) -> Array:
        """In the rank and the fixed sizes that the model declares."""
        known = self.model.scope.known(name)
        rank, width = len(known.shape) if known.shape is not None else values.ndim, known.size(-1)
        if rank != values.ndim:
            values = values.reshape([-1, *[1] * rank][:rank])
        if width and name == MASK and rank == 2:
            values = np.pad(values, ((0, 0), (0, max(width - values.shape[1], 0))))
        elif self.roles[name] in ("block_table", "attention_metadata"):
            values = values[..., :width]
        return self._fitted(name, values.astype(self._dtype(name)))

    def _empty_cache(self, name: str) -> Array:
        return np.zeros([self._size(name, axis) for axis in range(4)], self._dtype(name))

    def _size(self, name: str, axis: int) -> int:
        """Of a cache that the user has not given."""
        cache, known = self.caches[name], self.model.scope.known(name)
        if known.shape is not None and len(known.shape) != len(cache.axes):
            raise UserError(f"cannot make up the cache {name}, as its rank is not 4. Give it with --inputs")
        if (size := known.size(axis)) is not None:
            return size
        prompts = [np.atleast_2d(each[TOKENS]) for each in self.given if TOKENS in each]
        if prompts and cache.axes[axis] in ("batch", "block", "row"):
            width = self.model.scope.known(TOKENS).size(-1) or 1
            room = sum(x.shape[1] for x in prompts) + width * (self.steps - len(self.given)) + SPARE_ROWS
            if "block" in cache.axes:
                return self.hints.block_size if axis else -(-room // self._size(name, 1))
            return (room if cache.in_place else 0) if axis else len(prompts[0])
        try:
            if not (cache.tap and prompts):
                raise ValueError("its shape is left open. Give it with --inputs")
            heads = cache.tap.operator.case_of(cache.tap.node, self.model.scope, self.hints)["heads"]
        except ValueError as error:
            raise UserError(f"cannot make up the cache {name}: {error}") from None
        is_value = self.roles[name] == "past_value" and "value" in heads
        channels = heads["value" if is_value else "size"] // (2 if known.type == TensorProto.UINT8 else 1)
        return int(heads["kv"] if cache.axes[axis] == "head" else channels)

    def _dtype(self, name: str) -> np.dtype[Any]:
        if not (kind := self.model.scope.known(name).type):
            raise UserError(f"the model's input {name} is no tensor")
        return helper.tensor_dtype_to_np_dtype(kind)

    def _fitted(self, name: str, tensor: Array) -> Array:
        """In the type of the model's input. Raises UserError if it is no value for that."""
        if name not in self.model.inputs:
            raise UserError(f"the model has no input {name}. It has: {', '.join(self.model.inputs[:12])}")
        dtype, known = self._dtype(name), self.model.scope.known(name)
        if not tensor.size and (name in (TOKENS, MASK) or not len(tensor)):
            raise UserError(
                f"{name} has the shape {list(tensor.shape)}, and a step needs a sequence and a token"
            )
        if tensor.dtype != dtype:
            with np.errstate(all="ignore"):
                converted = tensor.astype(dtype) if tensor.dtype.kind in "iufb" else None
            if converted is None or (dtype.kind in "iub" and (converted != tensor).any()):
                raise UserError(f"{name} must be {dtype}, which does not hold these {tensor.dtype} values")
            tensor = converted
        sizes = [known.size(axis) for axis in range(len(known.shape or ()))]
        fits = len(sizes) == tensor.ndim and all(
            n in (None, m) for n, m in zip(sizes, tensor.shape, strict=True)
        )
        if known.shape is not None and not fits:
            declared = ", ".join(str(size or "?") for size in known.shape)
            raise UserError(f"{name} has the shape {list(tensor.shape)}, and the model takes [{declared}]")
        return tensor


def vocabulary(model: TappedModel) -> int | None:
    """The rows of the embedding, or the width of the logits."""
    lookups = (
        node for node in model.proto.graph.node if "Gather" in node.op_type and TOKENS in node.input[1:2]
    )
    rows = [model.scope.known(node.input[0]).size(0) for node in lookups]
    return next(filter(None, [*rows, model.scope.known("logits").size(-1)]), None)


def made_up_tokens(model: TappedModel, shape: tuple[int, ...], seed: int) -> Array:
    return np.random.default_rng(seed).integers(0, vocabulary(model) or 16, shape)
