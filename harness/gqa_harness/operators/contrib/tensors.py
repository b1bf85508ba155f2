"""The inputs that both operators have: rotary tables, sinks, norm weights and quantisation scales."""

import functools
import math

import numpy as np

from gqa_references import codes
from gqa_references.problem import Array

from ...tensors import numbers
from ...tensors.base import StepInputs


class ContribInputs(StepInputs):
    def normal(self, name: str, index: int, tokens: int, heads: int) -> Array:
        if "q_norm_weight" not in self.constants:
            return super().normal(name, index, tokens, heads)
        # On heads that are normal already, a norm would do little.
        x = numbers.normal(self.rng(name, index), tokens, heads, self.heads.size)
        x *= self.rng(f"{name} size", index).uniform(0.3, 3, (tokens, heads, 1))
        return x

    def cells(self, side: str, rows: Array) -> Array:
        if self.case.cache.dtype:
            name, given = f"{side}_scale", self.case.inputs.get(f"{side}_scale")
            scale = self.constants.get(name, np.ones(1, np.float32))
            scale = self.override(name, scale, given) if given else scale
            scale = np.resize(scale, rows.shape[1:])
            rows = codes.quantise(rows, np.where(scale == 0, np.float32(1), scale), self.cache_dtype)
        return codes.pack(
            rows[..., : rows.shape[-1] // 2 * 2] if self.case.cache.dtype == "int4" else rows,
            self.cache_dtype,
        )

    def rotary_tables(self) -> dict[str, Array]:
        case, heads = self.case, self.heads
        if not (case.attributes.get("do_rotary") == 1 or case.names("cos_cache") or case.names("sin_cache")):
            return {}
        rotated = heads.rotary or max(heads.size - int(case.attributes.get("rotary_offset") or 0), 0)
        angles = numbers.angles(self.rng("angles"), self.plan.longest, rotated)
        return {
            "cos_cache": codes.pack(np.cos(angles), self.dtype),
            "sin_cache": codes.pack(np.sin(angles), self.dtype),
        }

    @functools.cached_property
    def constants(self) -> dict[str, Array]:
        case, heads, constants = self.case, self.heads, self.rotary_tables()
        if case.names("head_sink"):
            # Near the log of a row's sum of weights, the sink takes a good share and not all.
            keys = min(self.plan.longest, self.plan.window or math.inf)
            constants["head_sink"] = math.log(max(keys, 1)) + self.rng("sink").uniform(-1.5, 1, heads.query)
        if case.names("q_norm_weight") or case.names("k_norm_weight"):
            for name in ("q_norm_weight", "k_norm_weight"):
                constants[name] = self.rng(name).uniform(0.5, 1.5, heads.size)
        constants = {name: codes.pack(tensor, self.dtype) for name, tensor in constants.items()}
        for side, kind, reach in zip("kv", case.cache.scales * 2, (2.5, 1.8), strict=False):
            if case.names(f"{side}_scale") or (case.cache.dtype and side in self.cached_sides):
                shape = (1,) if kind == "per_tensor" else self.channel_scale_shape()
                dtype = numbers.DTYPES[case.cache.dtype or "int8"]
                constants[f"{side}_scale"] = numbers.scale(self.rng(f"{side}_scale"), dtype, reach, shape)
        return constants

    def channel_scale_shape(self) -> tuple[int, ...]:
        return self.heads.kv, 1, self.heads.size

    @property
    def cached_sides(self) -> str:
        return "kv"
