"""The tensors that every operator takes, and the overrides that a case puts on them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gqa_references import codes
from gqa_references.problem import Array

from ..cases.plan import Plan, PlannedStep
from ..cases.schema import Case, Input
from ..cases.usage import holds
from ..errors import CaseError
from . import logits, numbers, recorded

Caches = dict[str, Array]  # by input name


class StepInputs(ABC):
    """The inputs of each step of one case. They depend on the case's content and the seed, not on its id."""

    qkv = ("query", "key", "value")  # the operator's names for them

    def __init__(self, case: Case, plan: Plan, seed: int, order: Sequence[str]) -> None:
        self.case, self.plan, self.seed, self.order, self.heads = case, plan, seed, order, case.heads
        self.dtype = numbers.DTYPES[case.dtype]
        self.cache_dtype = numbers.DTYPES[case.cache.dtype or case.dtype]

    @abstractmethod
    def derive(self, index: int, at: PlannedStep) -> dict[str, Array]:
        """All inputs of a step but its caches, before the case's overrides."""

    def first_caches(self) -> Caches:
        return {}

    def carry(self, name: str, cache: Array, specified: Array) -> Array:
        """The cache for the next step, given the one that this step left and its specified rows."""
        return cache

    def step(self, index: int, caches: Caches | None) -> dict[str, Array]:
        """The node's inputs, in position. `caches` are those of the step before, if there was one."""
        at = self.plan.steps[index]
        inputs = self.derive(index, at) | (self.first_caches() if caches is None else caches)
        for name in self.order:
            given = self.case.inputs.get(name)
            if name in self.case.inputs and given is None:
                inputs.pop(name, None)
            elif given and not (caches and name in caches):
                inputs[name] = self.override(name, inputs.get(name), given)
            if name in at.step.inputs:
                inputs[name] = self.override(name, inputs.get(name), at.step.inputs[name])
        if self.case.graph.packed_qkv:
            parts = [inputs.pop(name) for name in self.qkv if name in inputs]
            if len({part.shape[:-1] for part in parts}) != 1:
                raise CaseError("packed Q, K and V must have the same rows")
            inputs[self.qkv[0]] = np.concatenate(parts, axis=-1)
        return {name: np.require(inputs[name], requirements="C") for name in self.order if name in inputs}

    def override(self, name: str, tensor: Array | None, given: Input) -> Array:
        if tensor is None:
            raise CaseError(f"nothing else in the case calls for {name}, so it has no type or shape")
        shape = tensor.shape if given.values is None else np.shape(given.values)
        if given.shape is not None:
            kept = (*shape, *[1] * len(given.shape))
            shape = tuple(kept[axis] if size is None else size for axis, size in enumerate(given.shape))
        if given.file is not None:
            size = self.value_size if name == self.qkv[2] else self.heads.size
            tensor = recorded.corner(given.file, name, shape, size).astype(tensor.dtype)
        try:
            if given.values is not None or given.fill is not None:
                tensor = numbers.convert(
                    np.asarray(given.fill if given.values is None else given.values), tensor.dtype
                )
            if (given.std, given.mean) != (1, 0):
                tensor = numbers.convert(tensor.astype(np.float64) * given.std + given.mean, tensor.dtype)
        except ValueError as error:
            raise CaseError(f"inputs.{name}: {error}") from None
        if tensor.size == 1:
            return np.full(shape, tensor.flat[0])
        return tensor if tensor.shape == shape else np.resize(tensor, shape)

    def rng(self, name: str, *place: int) -> np.random.Generator:
        return numbers.stream(self.seed, name, self.heads.query, self.heads.size, self.plan.longest, *place)

    @property
    def value_size(self) -> int:
        return self.heads.size

    def activations(self, index: int, counts: tuple[int, ...]) -> dict[str, Array]:
        """Q, K and V as (token, heads * channels), for sequences of the given lengths."""
        heads, tokens = self.heads, sum(counts)
        query, key = (
            self.normal("query", index, tokens, heads.query),
            self.normal("key", index, tokens, heads.kv),
        )
        if self.case.data.logits != "even":
            keys, firsts = np.split(key, np.cumsum(counts)[:-1]), self.plan.steps[index].before
            own = zip(keys, range(len(counts)), firsts, strict=True)
            query, key = self.shaped_queries(query), np.concatenate([self.shaped_keys(*each) for each in own])
        rng = self.rng("value", index)
        value = np.concatenate(
            [
                numbers.values(rng, self.case.data.values, n, heads.kv, self.value_size, self.dtype)
                for n in counts
            ]
        )
        return {
            name: x.reshape(tokens, x.shape[1] * x.shape[2]).astype(self.dtype, copy=False)
            for name, x in zip(self.qkv, (query, key, value), strict=True)
        }

    def normal(self, name: str, index: int, tokens: int, heads: int) -> Array:
        """The new queries or keys of a step."""
        return numbers.normal(self.rng(name, index), tokens, heads, self.heads.size, dtype=self.dtype)

    def shaped_queries(self, queries: Array) -> Array:
        return logits.queries(self.case.data.logits, queries)

    def shaped_keys(self, keys: Array, sequence: int, first: int) -> Array:
        """Those of one sequence, from the position `first` on."""
        return logits.keys(self.case.data.logits, keys, first, self.plan.steps[-1].after[sequence])

    def past(self, side: str, sequence: int, first: int, end: int) -> Array:
        """Cells of the side "k" or "v" for the positions `first:end`, as (token, head, channel)."""
        rng, shape = self.rng(f"past {side}", sequence), self._shape(side, end - first)
        like = self.case.inputs.get(self.qkv[1 if side == "k" else 2])
        dtype = np.float32 if like or self.case.cache.dtype else self.dtype  # the numbers are rounded once
        if side == "k":
            rows = self.shaped_keys(numbers.normal(rng, *shape, dtype=dtype), sequence, first)
        else:
            rows = numbers.values(rng, self.case.data.values, *shape, dtype)
        if like:
            rows = (rows if like.fill is None else np.full_like(rows, like.fill)) * like.std + like.mean
        if side == "v" and self.plan.window:
            hidden = max(0, min(at.before[sequence] for at in self.plan.steps) - self.plan.window + 1 - first)
            rows[:hidden] = np.resize(numbers.poison(rng, 7, *shape[1:]), rows[:hidden].shape)
        return self.cells(side, rows)

    def unused(self, side: str, rows: int) -> Array:
        """Cells for rows that no token has written, as (row, head, channel)."""
        rng, shape = self.rng(f"unused {side}"), self._shape(side, min(rows, 7))
        if self.case.data.unused != "poison" and holds(self.case, self.case.data.unused):
            some = np.full(shape, float(self.case.data.unused)).astype(
                self.cells(side, np.zeros(shape)).dtype
            )
        else:
            some = self.cells(side, self.poison(side, rng, shape))
        return np.tile(some, (-(-rows // 7), 1, 1))[:rows]

    def poison(self, side: str, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        # A huge key would get no weight half of the time, and hide the value behind it.
        return numbers.poison(rng, *shape) if side == "v" else numbers.normal(rng, *shape)

    def cells(self, side: str, rows: Array) -> Array:
        """Numbers as the cache holds them."""
        return codes.pack(rows, self.cache_dtype)

    def _shape(self, side: str, rows: int) -> tuple[int, int, int]:
        return rows, self.heads.kv, self.heads.size if side == "k" else self.value_size
