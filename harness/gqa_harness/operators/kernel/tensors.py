"""The inputs of a Kernel case. Its pool and its block table are made as for PagedAttention."""

import functools
import math

import numpy as np

from gqa_references import codes
from gqa_references.problem import Array

from ...cases.plan import PlannedStep
from ...tensors import numbers
from ..paged.tensors import PagedInputs
from .planning import first_position, is_requantised, positions_of, scale_block


def _short(x: Array) -> Array:
    """Numbers that float16 and bfloat16 both hold, since some kernels take a sink or a bias in one only."""
    return np.asarray(np.round(16 * x) / 16)


class KernelInputs(PagedInputs):
    @property
    def cached_sides(self) -> str:
        return "k" if self.case.attributes.get("latent") else "kv"

    @property
    def value_size(self) -> int:
        return self.heads.value or self.heads.size

    def cells(self, side: str, rows: Array) -> Array:
        return codes.pack(rows, self.dtype) if is_requantised(self.case) else super().cells(side, rows)

    @functools.cached_property
    def table(self) -> Array:
        """Expanded keys are the same for all sequences, unless each appends its own."""
        table = super().table
        shared = self.case.attributes.get("layout") == "expanded" and not any(
            s.append for s in self.case.steps
        )
        return np.broadcast_to(table[np.argmax(self.plan.past)], table.shape) if shared else table

    @functools.cached_property
    def constants(self) -> dict[str, Array]:
        case, heads, constants = self.case, self.heads, {}
        if case.names("sink"):
            keys = min(self.plan.longest, case.attributes.get("window") or math.inf)
            constants["sink"] = _short(
                math.log(max(keys, 1)) + self.rng("sink").uniform(-1.5, 1, heads.query)
            )
        if case.names("alibi"):  # the slopes of the ALiBi paper
            constants["alibi"] = 2 ** (-8 * np.arange(1, heads.query + 1) / heads.query)
        if case.names("q_scale"):  # one for each group of heads, as kernels take it
            by_group = numbers.scale(self.rng("q_scale"), codes.FLOAT8, 4, (heads.kv, 1))
            constants["q_scale"] = by_group.repeat(heads.query // heads.kv)
        sides = zip(self.cached_sides, case.cache.scales * 2, (2.5, 1.8), strict=False)
        for side, kind, reach in sides if case.cache.dtype else ():
            shape = heads.kv, heads.size if side == "k" else self.value_size
            drawn = (1,) if kind == "per_tensor" else shape
            scale = numbers.scale(self.rng(f"{side}_scale"), self.cache_dtype, reach, drawn)
            constants[f"{side}_scale"] = np.broadcast_to(scale, shape)
            if is_requantised(case):
                constants[f"{side}_scale"] = self._scales(side, kind, reach, shape)
        return self.rotary_tables() | {name: x.astype(np.float32) for name, x in constants.items()}

    def _scales(self, side: str, kind: str, reach: float, shape: tuple[int, int]) -> Array:
        """(block, row, head, channel), with a size of 1 where it is the same."""
        (heads, size), rows = shape, self.case.cache.block_size
        blocks = self.plan.capacity // rows
        drawn = {
            "per_tensor": (1, 1, 1, 1),
            "per_channel": (1, 1, heads, size),
            "per_sequence": (self.case.batch, 1, heads, 1),
            "per_token": (blocks, rows, heads, 1),
            "per_block": (blocks, rows, heads, size // scale_block(self.case)),
        }[kind]
        scale = numbers.scale(self.rng(f"{side}_scale"), self.cache_dtype, reach, drawn)
        if kind == "per_sequence":
            owner = np.zeros(blocks + 1, int)
            owner[self.table] = np.arange(len(self.table))[:, None]
            scale = scale[owner[:-1]]
        if kind == "per_block":  # in the type that such formats store
            scale = scale.astype(codes.FLOAT8 if self.cache_dtype == codes.FLOAT4 else np.float16)
        return np.broadcast_to(scale, (*scale.shape[:2], heads, scale.shape[3]))

    def derive(self, index: int, at: PlannedStep) -> dict[str, Array]:
        sizes = self.heads.size, self.heads.size, self.value_size
        inputs = {
            name: x.reshape(len(x), -1, size)
            for (name, x), size in zip(self.activations(index, at.step.new).items(), sizes, strict=True)
        }
        inputs |= {
            "query_starts": np.cumsum([0, *at.step.new]),
            "key_lengths": np.array(at.after),
            "block_table": self.table_at(at),
        }
        if at.step.append:
            spans = enumerate(zip(at.before, at.after, strict=True))
            inputs["slots"] = np.concatenate([self.slots(sequence, *span) for sequence, span in spans])
        else:
            inputs |= {"key": inputs["key"][:0], "value": inputs["value"][:0], "slots": np.zeros(0, np.int64)}
        if self.cached_sides == "k":
            del inputs["value"]
        if self.case.names("mask"):
            inputs["mask"] = self._mask(index, at)
        if self.case.names("bias"):
            shape = sum(at.step.new), self.heads.query, max(at.total, 1)
            inputs["bias"] = np.resize(
                _short(numbers.normal(self.rng("bias", index), numbers.PERIOD)).astype(self.dtype), shape
            )
        if "cos_cache" in self.constants:  # any row of the tables, so that a kernel cannot count for itself
            rows = len(self.constants["cos_cache"])
            inputs["positions"] = self.rng("positions", index).integers(rows, size=sum(at.step.new))
        if self.case.names("tree_mask"):
            inputs["tree_mask"] = self._trees(index, at)
        if count := self.case.attributes.get("top_k"):
            inputs["key_indices"] = self._key_indices(index, at, int(count))
        if self.case.attributes.get("backward"):
            shape = sum(at.step.new), self.heads.query, self.value_size
            inputs["dout"] = numbers.normal(self.rng("dout", index), *shape, dtype=self.dtype)
        return inputs | self.constants

    def _key_indices(self, index: int, at: PlannedStep, count: int) -> Array:
        """(token, k): keys within the query's reach, in no order, and -1 here and there."""
        rng, problem = (
            self.rng("key_indices", index),
            positions_of(self.case, [*zip(at.step.new, at.after, strict=True)]),
        )
        firsts = np.repeat(problem.first_positions - problem.query_starts[:-1], at.step.new)
        first, end = problem.limits((firsts + np.arange(len(firsts)))[:, None])
        first = np.maximum(first, 0)
        room = np.minimum(end, np.repeat(at.after, at.step.new)[:, None]) - first
        turn, spread = np.arange(count), np.maximum(room, 1)
        indices = first + (rng.integers(spread) + turn * np.maximum(room // count, 1)) % spread
        kept = (turn < room) & ((turn == 0) | numbers.chances(rng, 0.9, *indices.shape))
        return np.where(kept, indices, -1)[:, rng.permutation(count)]

    def _mask(self, index: int, at: PlannedStep) -> Array:
        """(token, head, key). Each query keeps the key that is nearest to it."""
        mask = numbers.chances(
            self.rng("mask", index), 0.6, sum(at.step.new), self.heads.query, max(at.total, 1)
        )
        nearest = [
            np.clip(first_position(self.case, new, keys) + np.arange(new), 0, max(keys - 1, 0))
            for new, keys in zip(at.step.new, at.after, strict=True)
        ]
        mask[np.arange(len(mask)), :, np.concatenate(nearest)] = True
        return mask

    def _trees(self, index: int, at: PlannedStep) -> Array:
        """(sequence, new token, new token): a draft token sees itself and its ancestors."""
        rng, trees = self.rng("tree_mask", index), np.zeros((self.case.batch, at.rows, at.rows), bool)
        for tree, new in zip(trees, at.step.new, strict=True):
            for token in range(new):
                # Never the token just before, but for the root's first child: a chain is plain causal.
                tree[token] = tree[rng.integers(max(token - 1, 1))]
                tree[token, token] = True
        return trees
