"""The tensors that both operators take, and the overrides that a case puts on them."""

import math
from abc import ABC, abstractmethod

import numpy as np

from gqa_references import codes
from gqa_references.step import Array

from ..cases.catalogue import Entry
from ..cases.operators import OPERATORS
from ..cases.plan import Lengths
from ..cases.schema import Input
from . import numbers

Caches = dict[str, Array]  # by input name
SPARE_POSITIONS = 8  # of the rotary tables, for position_ids to move into


class Tensors(ABC):
    """The inputs of each step of one case. They depend on the case's content and the seed, not on its id."""

    def __init__(self, entry: Entry, seed: int) -> None:
        self.entry, self.case, self.plan, self.seed = entry, entry.case, entry.plan, seed
        self.heads = entry.case.heads
        self.operator = OPERATORS[self.case.op]
        self.dtype = numbers.DTYPES[self.case.dtype]
        self.cache_dtype = numbers.DTYPES[self.case.cache.dtype or self.case.dtype]
        self.constants = self._constants()

    @abstractmethod
    def first_caches(self) -> Caches: ...

    @abstractmethod
    def derive(self, index: int, at: Lengths) -> dict[str, Array]:
        """Q, K and V with their heads merged, and the operator's own inputs."""

    def step(self, index: int, caches: Caches | None) -> dict[str, Array]:
        """The node's inputs, in position. `caches` are those of the step before, if there was one."""
        at = self.plan.steps[index]
        inputs = self.derive(index, at) | self.constants | (self.first_caches() if caches is None else caches)
        if self.case.latent and not self.case.names("value"):
            del inputs["value"]
        for name in self.operator.inputs:
            given = self.case.inputs.get(name)
            if name in self.case.inputs and given is None:
                inputs.pop(name, None)
            elif given and not (caches and name in caches):
                inputs[name] = self._override(name, inputs.get(name), given)
            if name in at.step.inputs:
                inputs[name] = self._override(name, inputs.get(name), at.step.inputs[name])
        if self.case.graph.packed_qkv:
            parts = [inputs.pop(name) for name in ("query", "key", "value") if name in inputs]
            if len({part.shape[:-1] for part in parts}) != 1:
                raise self.entry.mistake("packed Q, K and V must have the same rows")
            inputs["query"] = np.concatenate(parts, axis=-1)
        return {
            name: np.require(inputs[name], requirements="C")
            for name in self.operator.inputs
            if name in inputs
        }

    def _override(self, name: str, tensor: Array | None, given: Input) -> Array:
        if tensor is None:
            raise self.entry.mistake(f"nothing else in the case calls for {name}, so it has no type or shape")
        shape = tensor.shape if given.values is None else np.shape(given.values)
        if given.shape is not None:
            kept = (*shape, *[1] * len(given.shape))
            shape = tuple(kept[axis] if size is None else size for axis, size in enumerate(given.shape))
        try:
            if given.values is not None or given.fill is not None:
                tensor = numbers.convert(
                    np.asarray(given.fill if given.values is None else given.values), tensor.dtype
                )
            if (given.std, given.mean) != (1, 0):
                tensor = numbers.convert(tensor.astype(np.float64) * given.std + given.mean, tensor.dtype)
        except ValueError as error:
            raise self.entry.mistake(f"inputs.{name}: {error}") from None
        if tensor.size == 1:
            return np.full(shape, tensor.flat[0])
        return tensor if tensor.shape == shape else np.resize(tensor, shape)

    def rng(self, name: str, *place: int) -> np.random.Generator:
        return numbers.stream(self.seed, name, self.heads.query, self.heads.size, self.plan.longest, *place)

    def activations(self, index: int, counts: tuple[int, ...]) -> dict[str, Array]:
        """Q, K and V as (token, channel), for sequences of the given lengths."""
        heads, tokens = self.heads, sum(counts)
        query = numbers.normal(self.rng("query", index), tokens, heads.query, heads.size)
        key = numbers.normal(self.rng("key", index), tokens, heads.kv, heads.size)
        if "q_norm_weight" in self.constants:  # on heads that are normal already, a norm would do little
            query *= self.rng("query size", index).uniform(0.3, 3, (tokens, heads.query, 1))
            key *= self.rng("key size", index).uniform(0.3, 3, (tokens, heads.kv, 1))
        rng = self.rng("value", index)
        value = np.concatenate(
            [numbers.values(rng, self.case.data.values, n, heads.kv, heads.size) for n in counts]
        )
        named = {"query": query, "key": key, "value": value}
        return {
            name: x.reshape(tokens, x.shape[1] * heads.size).astype(self.dtype) for name, x in named.items()
        }

    def past(self, side: str, sequence: int, first: int, end: int) -> Array:
        """Cells for the positions `first:end` of a sequence, as (token, head, channel)."""
        rng, shape = self.rng(f"past {side}", sequence), (end - first, self.heads.kv, self.heads.size)
        rows = (
            numbers.normal(rng, *shape) if side == "k" else numbers.values(rng, self.case.data.values, *shape)
        )
        if like := self.case.inputs.get("key" if side == "k" else "value"):
            rows = (rows if like.fill is None else np.full_like(rows, like.fill)) * like.std + like.mean
        if side == "v" and self.case.window:
            hidden = max(0, min(at.before[sequence] for at in self.plan.steps) - self.case.window + 1 - first)
            rows[:hidden] = np.resize(numbers.poison(rng, 7, *shape[1:]), rows[:hidden].shape)
        return self._cells(side, rows)

    def unused(self, side: str, rows: int) -> Array:
        """Cells for rows that no token has written, as (row, head, channel)."""
        rng, shape = self.rng(f"unused {side}"), (min(rows, 7), self.heads.kv, self.heads.size)
        if self.case.data.unused != "poison" and not self.case.cache.dtype:
            some: Array = np.full(shape, float(self.case.data.unused), np.float32)
        elif side == "v" or self.case.latent:
            some = numbers.poison(rng, *shape) / (16 if self.case.latent else 1)
        else:  # a huge key would get no weight half of the time, and hide the value behind it
            some = numbers.normal(rng, *shape)
        cells = self._cells(side, some)
        return np.tile(cells, (-(-rows // 7), 1, 1))[:rows]

    def _cells(self, side: str, rows: Array) -> Array:
        if self.case.cache.dtype:
            name, given = f"{side}_scale", self.case.inputs.get(f"{side}_scale")
            scale = self.constants.get(name, np.ones(1, np.float32))
            scale = self._override(name, scale, given) if given else scale
            scale = np.resize(scale, rows.shape[1:])
            rows = codes.quantise(rows, np.where(scale == 0, np.float32(1), scale), self.cache_dtype)
        return codes.pack(
            rows[..., : rows.shape[-1] // 2 * 2] if self.case.cache.dtype == "int4" else rows,
            self.cache_dtype,
        )

    def _constants(self) -> dict[str, Array]:
        case, heads = self.case, self.heads
        constants: dict[str, Array] = {}
        if case.attributes.get("do_rotary") == 1 or case.names("cos_cache") or case.names("sin_cache"):
            # Real tables barely turn their last pairs. Random angles show a wrong position in every one.
            rotated = heads.rotary or max(heads.size - int(case.attributes.get("rotary_offset") or 0), 0)
            angles = self.rng("angles").uniform(
                0, 2 * np.pi, (self.plan.longest + SPARE_POSITIONS, rotated // 2)
            )
            constants |= {"cos_cache": np.cos(angles), "sin_cache": np.sin(angles)}
        if case.names("head_sink"):
            # Near the log of a row's sum of weights, the sink takes a good share and not all.
            keys = min(self.plan.longest, case.window or math.inf)
            constants["head_sink"] = math.log(max(keys, 1)) + self.rng("sink").uniform(-1.5, 1, heads.query)
        if case.names("q_norm_weight") or case.names("k_norm_weight"):
            for name in ("q_norm_weight", "k_norm_weight"):
                constants[name] = self.rng(name).uniform(0.5, 1.5, heads.size)
        constants = {name: codes.pack(tensor, self.dtype) for name, tensor in constants.items()}
        for side, kind, reach in zip("kv", case.cache.scales * 2, (2.5, 1.8), strict=False):
            if case.names(f"{side}_scale") or (case.cache.dtype and not (case.latent and side == "v")):
                shape = (1,) if kind == "per_tensor" else self.channel_scale_shape()
                dtype = numbers.DTYPES[case.cache.dtype or "int8"]
                constants[f"{side}_scale"] = numbers.scale(self.rng(f"{side}_scale"), dtype, reach, shape)
        return constants

    def channel_scale_shape(self) -> tuple[int, ...]:
        return self.heads.kv, 1, self.heads.size

    def carry(self, name: str, cache: Array, specified: Array) -> Array:
        """The cache for the next step, given the one that this step left."""
        return cache
