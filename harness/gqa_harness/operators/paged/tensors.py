"""The inputs of PagedAttention."""

import functools

import numpy as np

from gqa_references.problem import Array

from ...cases.plan import PlannedStep
from ...cases.schema import Case
from ...errors import CaseError
from ...tensors import numbers
from ...tensors.base import Caches
from ..contrib.tensors import ContribInputs


def is_latent(case: Case) -> bool:
    return case.attributes.get("kv_cache_layout") == "LATENT"


class PagedInputs(ContribInputs):
    @property
    def cached_sides(self) -> str:
        return "k" if is_latent(self.case) else "kv"

    def poison(self, side: str, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        if self.cached_sides == "k":  # the keys are the values too
            return numbers.poison(rng, *shape) / 16
        return super().poison(side, rng, shape)

    @functools.cached_property
    def table(self) -> Array:
        """Each sequence's blocks, shuffled, so that no fault can hide behind consecutive ids."""
        cache, plan, batch = self.case.cache, self.plan, self.case.batch
        given = self.case.inputs.get("block_table")
        if given and np.ndim(given.values) == 2 and len(given.values) == batch:
            return np.array(given.values, np.int64)
        longest = np.max([plan.past, *(at.after for at in plan.steps)], axis=0)
        needed = np.arange(plan.columns) * cache.block_size < longest[:, None]
        own = np.ones_like(needed)
        own[1:, : cache.prefix] = False
        free = self.rng("blocks").permutation(plan.capacity // cache.block_size)
        if (own & needed).sum() > len(free) and not self.case.expect:
            raise CaseError(f"cache.blocks must be at least {(own & needed).sum()}")
        if longest.max() > plan.columns * cache.block_size and not self.case.expect:
            raise CaseError(f"cache.columns is too small for {longest.max()} tokens")
        # Spare columns get the blocks that are left, which hold poison.
        cells = np.concatenate([np.flatnonzero(own & needed), np.flatnonzero(own & ~needed)])[: len(free)]
        table = np.full(needed.shape, -1)
        table.flat[cells] = free[: len(cells)]
        table[1:, : cache.prefix] = table[0, : cache.prefix]
        return table

    def slots(self, sequence: int, first: int, end: int) -> Array:
        """Where the table puts some positions of a sequence, or -1."""
        size, row = self.case.cache.block_size, np.append(self.table[sequence], -1)
        positions = np.arange(first, end)
        blocks = row[np.minimum(positions // size, len(row) - 1)]
        return np.where(
            (blocks >= 0) & (blocks < self.plan.capacity // size), blocks * size + positions % size, -1
        )

    def table_at(self, at: PlannedStep) -> Array:
        cache, table = self.case.cache, self.table.copy()
        start = np.arange(table.shape[1]) * cache.block_size
        if "trailing" in cache.unmapped:
            table[start >= np.array(at.after)[:, None]] = -1
        if "evicted" in cache.unmapped and self.plan.window:
            table[start + cache.block_size <= np.array(at.before)[:, None] - self.plan.window + 1] = -1
        return table

    def derive(self, index: int, at: PlannedStep) -> dict[str, Array]:
        own = {
            "cumulative_sequence_length": np.cumsum([0, *at.step.new]),
            "past_seqlens": np.array(at.before),
        }
        own["block_table"] = self.table_at(at)
        if self.case.names("slot_mapping"):
            own["slot_mapping"] = self._slot_mapping(at)
        if self.case.names("attention_metadata"):
            own["attention_metadata"] = self._metadata(at)
        inputs = self.activations(index, at.step.new) | {name: x.astype(np.int32) for name, x in own.items()}
        if is_latent(self.case) and not self.case.names("value"):
            del inputs["value"]
        return inputs | self.constants

    def _slot_mapping(self, at: PlannedStep) -> Array:
        """Each token takes its neighbour's slot. With its own, a kernel could ignore the input."""
        due = [self.slots(b, *span) for b, span in enumerate(zip(at.before, at.after, strict=True))]
        size = self.case.cache.block_size
        spare = np.setdiff1d(np.arange(self.plan.capacity // size), self.table)
        slots = np.concatenate([[spare[0] * size + 3 if len(spare) else -1], *due])[:-1]
        slots[2::5] = -1
        return slots

    def _metadata(self, at: PlannedStep) -> Array:
        """Tight bounds. Under capture they must hold for every replay."""
        steps = self.plan.steps if self.case.graph.capture else (at,)
        bounds = [
            max(step.rows for step in steps),
            max(step.total for step in steps),
            min(step.total for step in steps),
        ]
        given = self.case.inputs.get("attention_metadata")
        return np.array(bounds if given and given.shape == (3,) else bounds[:2])

    def first_caches(self) -> Caches:
        caches, size = {}, self.case.cache.block_size
        for name, side in (("key_cache", "k"), ("value_cache", "v")):
            if side not in self.cached_sides and not self.case.names(name):
                continue
            pool = self.unused(side, self.plan.capacity)
            for sequence, length in enumerate(self.plan.past):
                # A token whose write goes elsewhere reads what its slot held.
                if self.case.names("slot_mapping"):
                    length = max(at.after[sequence] for at in self.plan.steps)
                slots = self.slots(sequence, 0, length)
                # A shared block takes the rows of the sequence that sees the most of it.
                shortest = sequence == int(np.argmin(self.plan.past))
                mine = (slots >= 0) & (shortest | (np.arange(length) >= self.case.cache.prefix * size))
                pool[slots[mine]] = self.past(side, sequence, 0, length)[mine]
            caches[name] = pool.reshape(self.plan.capacity // size, size, *pool.shape[1:])
        return caches
