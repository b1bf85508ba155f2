"""The feeds of each step: what the user gave, and for the rest what a decoder's loop would make."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import helper

from gqa_references.problem import Array

from ..errors import UserError
from ..operators.base import Hints
from ..operators.node_reader import PROMPT
from .caches import Sizes, find_caches, slack_of
from .model import TappedModel

Feeds = dict[str, Array]
MASK, EMBEDDINGS = "attention_mask", "inputs_embeds"
USUAL_DECODES = 3


@dataclass(frozen=True)
class Progress:
    """How far the sequences have come once a step is done."""

    mask: Array  # (batch, tokens), with 0 for padding
    new: int
    room: int  # the blocks of a paged cache, or the rows of another

    @property
    def lengths(self) -> Array:
        return np.asarray(self.mask.sum(axis=1))


# By the name of the model's input, or else by that of the attention node's input which it feeds
COUNTED: dict[str, Callable[[Progress], Any]] = {
    MASK: lambda at: at.mask,
    "position_ids": lambda at: np.maximum(at.mask.cumsum(axis=1) - 1, 0)[:, -at.new :],
    "token_type_ids": lambda at: np.zeros((len(at.mask), at.new), int),
    "seqlens_k": lambda at: at.lengths - 1,
    "total_sequence_length": lambda at: [at.mask.shape[1]],
    "past_sequence_length": lambda at: [at.mask.shape[1] - at.new],
    "cache_indirection": lambda at: np.zeros((len(at.mask), 1, at.room), int),  # one beam
    "nonpad_kv_seqlen": lambda at: at.lengths,
    "past_seqlens": lambda at: at.lengths - at.new,
    "cumulative_sequence_length": lambda at: [0, at.new],
    # Backwards, so that no fault can hide behind consecutive ids
    "block_table": lambda at: [np.arange(at.room)[::-1]],
    "attention_metadata": lambda at: [at.new, at.mask.shape[1], at.mask.shape[1]],
}
NO_LENGTHS = {MASK, "position_ids", "token_type_ids"}  # a file may give these, and the rest is still counted
# Inputs for which any numbers will do: embeddings, sound, images, and what an encoder made of those
RANDOM = re.compile(
    rf"{EMBEDDINGS}|(audio|input)_features|pixel_values|encoder_hidden_states|past.*(cross|encoder).*"
)


@dataclass
class Feeder:
    """A model without token ids is given some all the same, under the empty name. They count its steps."""

    model: TappedModel
    given: list[Feeds]  # for the first steps
    decodes: int | None  # how many steps follow those; None for as many as is usual, if the model can
    hints: Hints
    seed: int
    decoded: list[Array] = field(default_factory=list)  # kept, so that a second pass takes the same tokens

    def __post_init__(self) -> None:
        model, self.ids = self.model, self.model.ids
        self.roles = {wire: role for tap in model.taps for role, wire in tap.inputs.items()}
        self.roles |= {name: name for name in model.inputs if name in COUNTED or RANDOM.fullmatch(name)}
        renamed = model.genai.model.decoder.inputs.items()
        self.roles |= {str(name): role for role, name in renamed if role in (*COUNTED, EMBEDDINGS)}
        self.caches = find_caches(model, self.hints)
        if self.decodes and not self.caches:
            raise UserError("the model returns no cache that it also takes, so it cannot decode")
        usual = USUAL_DECODES if self.caches else 0
        self.steps = len(self.given) + (usual if self.decodes is None else self.decodes)
        self.given = [{name: self._fitted(name, x) for name, x in each.items()} for each in self.given]
        for feeds in () if self.ids else self.given:
            for name in [name for name in feeds if self._is(name, EMBEDDINGS)]:
                feeds[""] = np.zeros(feeds[name].shape[:-1], int)
        self._check_all_can_be_made()
        self.rewind(on_cpu=True)

    def _is(self, name: str, role: str) -> bool:
        return self.roles.get(name) == role

    def _check_all_can_be_made(self) -> None:
        counting = True  # whether we know how long each sequence is
        for index in range(self.steps):
            given = self.given[index] if index < len(self.given) else {}
            lengths = {self.roles.get(name) for name in given} & (COUNTED.keys() - NO_LENGTHS)
            counting = counting and not lengths and given.keys().isdisjoint(self.caches)
            counting = counting and (self.ids in given or not given)
            for name in self.model.inputs:
                role = self.roles.get(name, "")
                made = counting and (name == self.ids or role in COUNTED or RANDOM.fullmatch(role))
                if not (made or name in given or name in self.caches):
                    raise UserError(
                        f"step {index + 1} lacks the input {name}, which cannot be made up. "
                        "Give it with --inputs FILE.npz, once for each step"
                    )

    @property
    def shared(self) -> dict[str, str]:
        """The feed that each output shares its buffer with."""
        return {cache.present: name for name, cache in self.caches.items() if cache.in_place}

    def rewind(self, on_cpu: bool) -> None:
        self._carried: Feeds = {}
        self._kept: Feeds = {}  # the features that a file gave, which stay the same while a model decodes
        self.progress: Progress | None = None  # of the last step, if its tokens are known
        prompts = [np.atleast_2d(each[self.ids]) for each in self.given if self.ids in each]
        tokens = sum(x.shape[1] for x in prompts) + self._width * (self.steps - len(self.given))
        batch = len(prompts[0]) if prompts else None
        self._sizes = Sizes(self.model, self.hints, batch, tokens, slack_of(self.model, on_cpu))

    @property
    def _width(self) -> int:
        return self.model.prompt_axes[-1] or 1

    def feeds(self, index: int) -> Feeds:
        """Call it for each step in turn, with `advance` in between."""
        decode = index - len(self.given)
        feeds = (
            dict(self.given[index])
            if decode < 0
            else {self.ids: self._fitted(self.ids, self.decoded[decode])}
        )
        at = self.progress = self._progress(feeds) if self.ids in feeds else None
        for name in self.caches.keys() - feeds.keys():
            feeds[name] = self._fitted(name, self._carried[name]) if index else self._empty_cache(name)
        for name in (name for name in self.model.inputs if name not in feeds):
            assert at
            if role := COUNTED.get(self.roles[name]):
                feeds[name] = self._counted(name, np.asarray(role(at)))
            else:
                feeds[name] = self._kept[name] if name in self._kept else self._random(name, at, index)
        steady = (name for name in feeds if RANDOM.fullmatch(name) and not self._is(name, EMBEDDINGS))
        self._kept = {name: feeds[name] for name in steady}
        return {name: feeds[name] for name in self.model.inputs}

    def advance(self, index: int, outputs: Mapping[str, Array]) -> None:
        self._carried = {name: outputs[cache.present] for name, cache in self.caches.items()}
        if index + 1 < len(self.given) + len(self.decoded) or index + 1 == self.steps:
            return
        last = self.given[-1][self.ids]
        tokens = made_up_tokens(self.model, (*last.shape[:-1], self._width), self.seed + index + 1)
        logits = outputs.get(str(self.model.genai.model.decoder.outputs.get("logits", "logits")))
        if logits is not None and logits.ndim == last.ndim + 1:
            tokens[..., 0] = logits[..., -1, :].astype(np.float32).argmax(axis=-1)
        self.decoded.append(tokens)

    def _progress(self, feeds: Feeds) -> Progress:
        new, before = np.ones(np.atleast_2d(feeds[self.ids]).shape, np.int64), self.progress
        given = next((x for name, x in feeds.items() if self._is(name, MASK) and x.ndim == 2), None)
        if given is not None:
            used = np.flatnonzero(given.any(axis=0)).max(initial=0) + 1
            mask = given[:, : max(used, len(new[0]))].astype(np.int64)
        elif before and len(before.mask) != len(new):
            raise UserError(f"the step has {len(new)} sequences, and the one before had {len(before.mask)}")
        else:
            mask = np.concatenate([before.mask, new], axis=1) if before else new
        fixed = ((name, cache) for name, cache in self.caches.items() if cache.in_place and name not in feeds)
        rooms = (self._sizes.of(name, cache)[0 if "block" in cache.axes else -2] for name, cache in fixed)
        return Progress(mask, len(new[0]), before.room if before else next(rooms, 0))

    def _counted(self, name: str, values: Array) -> Array:
        """In the rank and the fixed sizes that the model declares."""
        known = self.model.scope.known(name)
        rank, width = len(known.shape) if known.shape is not None else values.ndim, known.size(-1)
        if rank == 3 and self._is(
            name, "position_ids"
        ):  # text has the same position along each axis of an image
            values = np.tile(values, (known.size(0) or 3, 1, 1))
        elif rank != values.ndim:
            values = values.reshape([-1, *[1] * rank][:rank])
        if width and self._is(name, MASK) and rank == 2:
            values = np.pad(values, ((0, 0), (0, max(width - values.shape[1], 0))))
        elif self.roles[name] in ("block_table", "attention_metadata"):
            values = values[..., :width]
        return self._fitted(name, values.astype(self._dtype(name)))

    def _random(self, name: str, at: Progress, index: int) -> Array:
        known = self.model.scope.known(name)
        rank = len(known.shape or ())
        usual = {rank - 2: None if name == "pixel_values" else PROMPT, 0: len(at.mask)}
        if self._is(name, EMBEDDINGS):
            usual |= {rank - 2: at.new, rank - 1: self.model.genai.model.decoder.hidden_size}
        shape = [known.size(axis) or usual.get(axis) or 0 for axis in range(rank)]
        if not (shape and all(shape)):
            raise UserError(
                f"cannot make up {name}, as its shape is left open. Give it with --inputs FILE.npz"
            )
        rng = np.random.default_rng([self.seed, index, self.model.inputs.index(name)])
        return self._fitted(name, rng.standard_normal(shape, np.float32))

    def _empty_cache(self, name: str) -> Array:
        return np.zeros(self._sizes.of(name, self.caches[name]), self._dtype(name))

    def _dtype(self, name: str) -> np.dtype[Any]:
        if not (kind := self.model.scope.known(name).type):
            raise UserError(f"the model's input {name} is no tensor")
        return helper.tensor_dtype_to_np_dtype(kind)

    def _fitted(self, name: str, tensor: Array) -> Array:
        """In the type of the model's input. Raises UserError if it is no value for that."""
        if not name:
            return tensor
        if name not in self.model.inputs:
            raise UserError(f"the model has no input {name}. It has: {', '.join(self.model.inputs[:12])}")
        dtype, known = self._dtype(name), self.model.scope.known(name)
        if not tensor.size and (name in (self.ids, MASK, EMBEDDINGS) or not len(tensor)):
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
    return model.embedding.size(0) or model.scope.known("logits").size(-1)


def made_up_tokens(model: TappedModel, shape: tuple[int, ...], seed: int) -> Array:
    return np.random.default_rng(seed).integers(0, vocabulary(model) or 16, shape)
