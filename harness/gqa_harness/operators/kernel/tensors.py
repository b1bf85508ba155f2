"""The inputs of a Kernel case. Its pool and its block table are made as for PagedAttention."""

import functools
import math

import numpy as np

from gqa_references import codes
from gqa_references.problem import Array

from ...cases.plan import PlannedStep
from ...tensors import numbers
from ..paged.tensors import PagedInputs
from .planning import first_position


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
        return self.rotary_tables() | {name: x.astype(np.float32) for name, x in constants.items()}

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
        return inputs | self.constants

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
