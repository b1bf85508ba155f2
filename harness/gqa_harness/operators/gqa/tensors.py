"""The inputs of GroupQueryAttention."""

import numpy as np

from gqa_references.gqa.cache import resident
from gqa_references.problem import Array

from ...cases.plan import PlannedStep
from ...tensors import numbers
from ...tensors.base import Caches
from ...tensors.numbers import SPARE_POSITIONS
from ..contrib.tensors import ContribInputs

SIDES = {"past_key": "k", "past_value": "v"}


class GqaInputs(ContribInputs):
    def derive(self, index: int, at: PlannedStep) -> dict[str, Array]:
        batch = self.case.batch
        flat = self.activations(index, (at.rows,) * batch)
        inputs = {name: tensor.reshape(batch, at.rows, tensor.shape[1]) for name, tensor in flat.items()}
        padding = np.arange(at.rows) >= np.array(at.step.new)[:, None]
        if padding.any():
            inputs["value"][padding] = numbers.poison(self.rng("padding", index), inputs["value"].shape[2])
            for tensor in inputs.values() if self.case.data.unused != "poison" else ():
                tensor[padding] = float(self.case.data.unused)
        if not at.step.append:
            inputs["key"], inputs["value"] = inputs["key"][:, :0], inputs["value"][:, :0]
        inputs["seqlens_k"] = np.array(at.after, np.int32) - 1
        inputs["total_sequence_length"] = np.array([at.total], np.int32)
        if self.case.names("query_seqlens"):
            inputs["query_seqlens"] = np.array(at.step.new, np.int32)
        if self.case.names("attention_bias"):
            shape = batch, self.heads.query, at.rows, at.total
            inputs["attention_bias"] = numbers.normal(self.rng("bias", index), *shape, dtype=self.dtype)
            for bias, keys in zip(inputs["attention_bias"], at.after, strict=True):
                if self.case.data.unused != "poison":
                    bias[..., keys:] = float(self.case.data.unused)
        if self.case.names("position_ids"):
            inputs["position_ids"] = self._position_ids(index, at)
        return inputs | self.constants

    def _position_ids(self, index: int, at: PlannedStep) -> Array:
        rng, shape = self.rng("position_ids", index), (self.case.batch, at.rows)
        if at.rows == at.total and not self.case.names("query_seqlens"):
            # On a first prompt, implementations agree only on one run of consecutive ids for all entries.
            return np.broadcast_to(
                rng.integers(1, SPARE_POSITIONS) + np.arange(at.rows, dtype=np.int64), shape
            )
        table = self.plan.longest + SPARE_POSITIONS
        own = np.array(at.before)[:, None] + np.arange(at.rows)
        ids: Array = (own + rng.integers(1, table, shape, np.int64)) % table
        return ids

    def channel_scale_shape(self) -> tuple[int, ...]:
        return 1, *super().channel_scale_shape()

    def first_caches(self) -> Caches:
        if self.case.cache.mode == "none":
            return {}
        capacity, caches = self.plan.capacity, {}
        held = np.minimum(self.plan.past, capacity)
        if self.case.cache.mode == "windowed" and 0 < self.plan.window <= capacity:
            held = resident(np.array(self.plan.past), capacity, self.plan.window)
        for name, side in SIDES.items():
            cache = np.repeat(self.unused(side, capacity).swapaxes(0, 1)[None], self.case.batch, axis=0)
            for entry, (length, rows) in enumerate(zip(self.plan.past, held, strict=True)):
                cache[entry, :, :rows] = self.past(side, entry, length - rows, length).swapaxes(0, 1)
            caches[name] = cache
        return caches

    def carry(self, name: str, cache: Array, specified: Array) -> Array:
        """Rows past the end hold whatever the provider left there, so they get poison again."""
        if specified.all():
            return cache
        cache, (entry, row) = cache.copy(), np.nonzero(~specified)
        cache[entry, :, row] = self.unused(SIDES[name], len(row))
        return cache
