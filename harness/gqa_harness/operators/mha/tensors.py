"""The inputs of MultiHeadAttention."""

import numpy as np

from gqa_references.problem import Array

from ...cases.plan import PlannedStep
from ...tensors import numbers
from ...tensors.base import Caches, StepInputs
from .lowering import starts_of
from .plan import form_of, mask_of, stated_shape


class MhaInputs(StepInputs):
    @property
    def value_size(self) -> int:
        return self.heads.value or self.heads.size

    def step(self, index: int, caches: Caches | None) -> dict[str, Array]:
        inputs = super().step(index, caches)
        query, heads = inputs.get("query"), self.heads
        if (
            self.case.graph.packed_qkv
            and query is not None
            and query.shape[-1] == 3 * heads.query * heads.size
        ):
            parts = query.reshape(*query.shape[:-1], 3, heads.query, heads.size)
            inputs["query"] = np.ascontiguousarray(parts.swapaxes(-2, -3))
        return inputs

    def derive(self, index: int, at: PlannedStep) -> dict[str, Array]:
        case, batch = self.case, self.case.batch
        query = self.shaped_queries(self.normal("query", index, batch * at.rows, self.heads.query))
        inputs = {"query": query.astype(self.dtype).reshape(batch, at.rows, query[:1].size)}
        inputs |= self._keys(index, at)
        if case.names("bias"):
            inputs["bias"] = self._bias()
        if mask_of(case):
            inputs["key_padding_mask"] = self._mask(at, self.rng("mask", index)).astype(np.int32)
        if case.names("attention_bias"):
            entries, heads = (*(stated_shape(case, "attention_bias") or ()), None, None)[:2]
            shape = entries or batch, heads or self.heads.query, at.rows, at.total
            inputs["attention_bias"] = numbers.normal(self.rng("bias", index), *shape, dtype=self.dtype)
        if case.cache.mode == "static":
            inputs["past_sequence_length"] = np.array(at.before[:1], np.int32)
        if case.names("cache_indirection"):
            # Several groups of beams where the batch allows it, so that a group's offset counts
            width = (*(stated_shape(case, "cache_indirection") or ()), None, None)[1]
            width = width or (batch // 2 if batch > 2 and batch % 2 == 0 else batch)
            table = batch // width, width, self.plan.capacity
            inputs["cache_indirection"] = self.rng("beams", index).integers(0, width, table, np.int32)
        return inputs

    def _keys(self, index: int, at: PlannedStep) -> dict[str, Array]:
        drawn, heads = self.activations(index, at.step.new), self.heads
        key, value = (
            drawn[name].reshape(self.case.batch, at.step.new[0], heads.kv, size)
            for name, size in (("key", heads.size), ("value", self.value_size))
        )
        if form_of(self.case) == "packed_kv":
            return {"key": np.stack([key, value], axis=3)}
        if form_of(self.case) == "heads_first_kv":
            return {"key": key.swapaxes(1, 2), "value": value.swapaxes(1, 2)}
        return {
            name: x.reshape(*x.shape[:2], heads.kv * x.shape[3])
            for name, x in (("key", key), ("value", value))
        }

    def _bias(self) -> Array:
        """V's is small, since an offset in V would blunt the bound."""
        heads = self.heads
        widths = [heads.query * heads.size, heads.kv * heads.size, heads.kv * self.value_size]
        sizes = [0.5, 0, 0] if form_of(self.case) == "heads_first_kv" else [0.5, 0.5, 0.125]
        return np.asarray(
            numbers.normal(self.rng("qkv bias"), sum(widths)) * np.repeat(sizes, widths), self.dtype
        )

    def _mask(self, at: PlannedStep, rng: np.random.Generator) -> Array:
        batch, kind, total = self.case.batch, mask_of(self.case), at.total
        lengths = np.maximum(rng.uniform(0.3, 0.9, batch) * total, 1).astype(int)
        lengths[1:][-1:] = total  # as in a real batch, which is padded to its longest sequence
        if kind in ("padding_lengths", "padding_starts"):
            return (
                np.append(lengths, starts_of(batch, at.rows, total)) if kind == "padding_starts" else lengths
            )
        shape = batch, at.rows if kind == "mask" else 1, total
        visible = numbers.chances(rng, 0.7, *shape)
        visible[..., 1:2], visible[..., :1], visible[..., 2:][..., -1:] = False, True, True
        if self.case.data.mask.pattern == "padding":
            visible[:] = np.arange(total) >= total - lengths[:, None, None]
        return visible if kind == "mask" else visible[:, 0]

    def first_caches(self) -> Caches:
        if self.case.cache.mode == "none":
            return {}
        caches, capacity = {}, self.plan.capacity
        for side, name in ("k", "past_key"), ("v", "past_value"):
            cells = np.repeat(self.unused(side, capacity)[None], self.case.batch, axis=0)
            for entry, length in enumerate(self.plan.past):
                cells[entry, :length] = self.past(side, entry, 0, min(length, capacity))
            caches[name] = cells.swapaxes(1, 2)
        return caches
