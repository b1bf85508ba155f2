"""The inputs of Attention and of the nodes around it."""

import functools
from typing import Any

import numpy as np

from gqa_references.problem import Array

from ...cases.plan import PlannedStep
from ...cases.schema import Input
from ...tensors import numbers
from ...tensors.base import Caches, StepInputs
from . import masks
from .names import rows_first
from .plan import Reach, has_lengths, new_keys


def _dtype(name: str) -> np.dtype[Any]:
    return numbers.DTYPES.get(name) or np.dtype(name)


class AttentionInputs(StepInputs):
    qkv = ("Q", "K", "V")

    @property
    def value_size(self) -> int:
        return self.heads.value or self.heads.size

    @property
    def value_dtype(self) -> np.dtype[Any]:
        given = self.case.inputs.get("V")
        return _dtype(given.dtype) if given and given.dtype else self.dtype

    def cells(self, side: str, rows: Array) -> Array:
        return rows.astype(self.dtype if side == "k" else self.value_dtype, copy=False)

    def override(self, name: str, tensor: Array | None, given: Input) -> Array:
        if tensor is not None and given.dtype:
            tensor = tensor.astype(_dtype(given.dtype))
        if name == "attn_mask" and tensor is not None:  # it was generated in its final shape
            given = given.model_copy(update={"shape": tensor.shape})
        return super().override(name, tensor, given)

    def step(self, index: int, caches: Caches | None) -> dict[str, Array]:
        at = self.plan.steps[index]
        if caches and self.case.cache.mode == "growing":  # the application cuts off what a step undoes
            caches = {name: cache[:, :, : at.total - new_keys(at)] for name, cache in caches.items()}
        return super().step(index, caches)

    def derive(self, index: int, at: PlannedStep) -> dict[str, Array]:
        case, heads = self.case, self.heads
        query = self.shaped_queries(self.normal("query", index, case.batch * at.rows, heads.query))
        tensors = query.reshape(case.batch, at.rows, heads.query, heads.size), *self._keys(index, at)
        inputs = {name: self._laid_out(tensor) for name, tensor in zip(self.qkv, tensors, strict=True)}
        if given := masks.given_mask(case, at):
            dtype = _dtype(masks.type_name(case, given))
            inputs["attn_mask"] = masks.generate(case, at, given, dtype, self.rng("mask", index))
        if has_lengths(case):
            inputs["nonpad_kv_seqlen"] = Reach.of(case, at).lengths.astype(np.int64)
        if case.cache.scatter:
            inputs["write_indices"] = np.array(at.before if at.step.append else at.after, np.int64)
        return inputs | (self._rotary(index, at) if case.graph.rotary else {})

    def _keys(self, index: int, at: PlannedStep) -> tuple[Array, Array]:
        """K and V: a step's new tokens or a whole cache, with unused rows after each entry's own."""
        cache, heads = self.case.cache, self.heads
        rows, counts = new_keys(at), [new * at.step.append for new in at.step.new]
        if whole := cache.mode == "static" and not cache.scatter:
            rows, counts = at.total, [min(length, at.total) for length in at.after]
        key, value = (self._unused(side, rows) for side in "kv")
        for entry, count in enumerate(counts):
            rng = self.rng("key", index, entry)
            drawn = numbers.normal(rng, count, heads.kv, heads.size, dtype=key.dtype)
            key[entry, :count] = self.shaped_keys(drawn, entry, 0 if whole else at.before[entry])
            rng = self.rng("value", index, entry)
            value[entry, :count] = numbers.values(
                rng, self.case.data.values, count, heads.kv, self.value_size, value.dtype
            )
        return key, value

    def _unused(self, side: str, rows: int) -> Array:
        return np.repeat(self.unused(side, rows)[None], self.case.batch, axis=0)

    def _laid_out(self, x: Array) -> Array:
        """From (batch, token, head, channel)."""
        if self.case.graph.rank == 3:
            return x.reshape(*x.shape[:2], x.shape[2] * x.shape[3])
        return x.swapaxes(1, 2)

    def _rotary(self, index: int, at: PlannedStep) -> dict[str, Array]:
        cos, sin = self._tables
        # Never a token's own position, so that an implementation cannot ignore the ids.
        shift = self.rng("position_ids", index).integers(1, len(cos), (self.case.batch, at.rows))
        ids = (np.array(at.before, np.int64)[:, None] + np.arange(at.rows) + shift) % len(cos)
        if "position_ids" in self.case.inputs and not self.case.names("position_ids"):
            return {"cos_cache": cos[ids], "sin_cache": sin[ids]}
        return {"cos_cache": cos, "sin_cache": sin, "position_ids": ids}

    @functools.cached_property
    def _tables(self) -> tuple[Array, Array]:
        rotated = self.heads.rotary or self.case.attributes.get("rotary_embedding_dim") or self.heads.size
        # ONNX Runtime wants tables that are as long as the queries.
        positions = max(self.plan.longest, *(at.rows for at in self.plan.steps))
        angles = numbers.angles(self.rng("angles"), positions, min(abs(int(rotated)), 2 * self.heads.size))
        return np.cos(angles).astype(self.dtype), np.sin(angles).astype(self.dtype)

    def first_caches(self) -> Caches:
        cache, first = self.case.cache, self.plan.steps[0]
        if cache.mode == "growing":
            rows = first.total - new_keys(first)
            pasts = [[self.past(side, entry, 0, rows) for entry in range(self.case.batch)] for side in "kv"]
            return {
                "past_key": np.stack(pasts[0]).swapaxes(1, 2),
                "past_value": np.stack(pasts[1]).swapaxes(1, 2),
            }
        return {"key_cache": self._buffer("k"), "value_cache": self._buffer("v")} if cache.scatter else {}

    def _buffer(self, side: str) -> Array:
        capacity = self.plan.capacity
        cells = self._unused(side, capacity)
        for entry, length in enumerate(self.plan.past):
            # A ring that has wrapped is judged by its rows, so none of them is poisoned as out of the window.
            first = 0 if length <= capacity and self.case.cache.scatter == "linear" else length
            held = min(length, capacity)
            cells[entry, :held] = self.past(side, entry, first, first + held)
        if rows_first(self.case.graph.rank, self.case.attributes.get("axis")):
            return cells
        return self._laid_out(cells)
