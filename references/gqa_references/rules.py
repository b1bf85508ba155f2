"""Reading the inputs and attributes that both operators have, and the rules that they must keep."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import codes
from .problem import Array, Norm, Pool, Rotary

Inputs = Mapping[str, Array]
Attributes = Mapping[str, Any]


class ContractError(ValueError):
    """The inputs or attributes break the operator's contract, so there is no right result."""


def require(holds: object, rule: str) -> None:
    if not holds:
        raise ContractError(rule)


def shaped(inputs: Inputs, name: str, *sizes: int | None) -> Array:
    """An input that must be there and have a given shape; None stands for any size."""
    require(name in inputs, f"{name} is missing")
    shape = inputs[name].shape
    fits = len(shape) == len(sizes) and all(
        size in (None, own) for size, own in zip(sizes, shape, strict=True)
    )
    wanted = ", ".join("any" if size is None else str(size) for size in sizes)
    require(fits, f"{name} has the shape {list(shape)}, not [{wanted}]")
    return inputs[name]


def both(inputs: Inputs, first: str, second: str) -> bool:
    require((first in inputs) == (second in inputs), f"{first} and {second} come together or not at all")
    return first in inputs


def none_of(attributes: Attributes, operator: str, *names: str) -> None:
    """For the other operator's attributes, which the readers below would act on."""
    for name in names:
        require(not attributes.get(name), f"{operator} has no attribute {name}")


def head_counts(attributes: Attributes) -> tuple[int, int]:
    heads, kv_heads = attributes.get("num_heads", 0), attributes.get("kv_num_heads", 0)
    require(heads > 0 and kv_heads > 0, "num_heads and kv_num_heads must be positive")
    require(heads % kv_heads == 0, "num_heads must be a multiple of kv_num_heads")
    return heads, kv_heads


def split_heads(x: Array, heads: int, name: str) -> Array:
    size, rest = divmod(x.shape[-1], heads)
    require(size and not rest and size % 8 == 0, f"{name} must hold {heads} heads, each a multiple of 8 wide")
    return x.reshape(*x.shape[:-1], heads, size)


def split_qkv(inputs: Inputs, attributes: Attributes, rank: int) -> tuple[Array, Array, Array]:
    """Q, K and V as (..., head, channel). A packed query holds all Q heads, then K's, then V's."""
    heads, kv_heads = head_counts(attributes)
    query = shaped(inputs, "query", *[None] * rank)
    if not both(inputs, "key", "value"):
        query, key, value = np.split(
            split_heads(query, heads + 2 * kv_heads, "packed query"), [heads, heads + kv_heads], axis=-2
        )
        return query, key, value
    query = split_heads(query, heads, "query")
    key = shaped(inputs, "key", len(query), *[None] * (rank - 2), kv_heads * query.shape[-1])
    value = shaped(inputs, "value", *key.shape)
    return query, split_heads(key, kv_heads, "key"), split_heads(value, kv_heads, "value")


def real(attributes: Attributes, name: str, default: float = 0.0) -> float:
    """ONNX holds float attributes in float32."""
    return float(np.float32(attributes.get(name, default)))


def scale_of(attributes: Attributes, head_size: int) -> float:
    return real(attributes, "scale") or 1 / math.sqrt(head_size)


def flag(attributes: Attributes, name: str) -> bool:
    value = attributes.get(name, 1)
    require(value in (0, 1), f"{name} must be 0 or 1")
    return bool(value)


def softcap_of(attributes: Attributes) -> float | None:
    return max(real(attributes, "softcap"), 0) or None


def window_of(attributes: Attributes) -> int | None:
    window: int = attributes.get("local_window_size", -1)
    require(window == -1 or window > 0, "local_window_size must be -1 or positive")
    return window if window > 0 else None


def norms_of(inputs: Inputs, attributes: Attributes, head_size: int) -> tuple[Norm | None, Norm | None]:
    if not both(inputs, "q_norm_weight", "k_norm_weight"):
        return None, None

    def norm(side: str) -> Norm:
        epsilon = real(attributes, f"{side}_norm_epsilon", attributes.get("qk_norm_epsilon", 1e-6))
        require(0 < epsilon < math.inf, "a norm's epsilon must be finite and positive")
        return Norm(shaped(inputs, f"{side}_norm_weight", head_size), epsilon)

    return norm("q"), norm("k")


def rotary_of(inputs: Inputs, attributes: Attributes, head_size: int, positions: Array) -> Rotary | None:
    on, offset = attributes.get("do_rotary") == 1, attributes.get("rotary_offset", 0)
    if not both(inputs, "cos_cache", "sin_cache"):
        require(not on, "do_rotary needs cos_cache and sin_cache")
        return None
    cos = shaped(inputs, "cos_cache", None, None)
    sin = shaped(inputs, "sin_cache", *cos.shape)
    require(head_size % 16 == 0, "with rotary tables the head size must be a multiple of 16")
    require(cos.shape[1] % 8 == 0, "the rotary tables' width must be a multiple of 8")
    require(offset >= 0 and offset % 8 == 0, "rotary_offset must be a multiple of 8, and not negative")
    require(offset + 2 * cos.shape[1] <= head_size, "the rotated channels must lie inside the head")
    if not on:
        return None
    require(((positions >= 0) & (positions < len(cos))).all(), "a position lies outside the rotary tables")
    return Rotary(cos, sin, positions, attributes.get("rotary_interleaved") == 1, offset)


def pool_of(cells: Array, inputs: Inputs, attributes: Attributes, side: str, head_size: int) -> Pool:
    """The K or V cache, given as (block, row, head, channel), with its scale for each channel."""
    mode = attributes.get(f"{side}_quant_type", "NONE").upper()
    require(mode in ("NONE", "PER_TENSOR", "PER_CHANNEL"), f"{side}_quant_type {mode} is unknown")
    width = head_size // 2 if cells.dtype == codes.INT4 else head_size
    require(cells.shape[3] == width, f"the cache's last dimension must be {width}")
    if mode == "NONE":
        require(
            cells.dtype == inputs["query"].dtype, f"with no {side}_quant_type the cache has the query's type"
        )
        return Pool(cells)
    require(cells.dtype in codes.CODE_RANGE, f"{side}_quant_type needs an int8, uint8 or float8 cache")
    require(f"{side}_scale" in inputs, f"{side}_scale is missing")
    scale, shape = inputs[f"{side}_scale"].astype(np.float32), (cells.shape[2], head_size)
    count = 1 if mode == "PER_TENSOR" else math.prod(shape)
    require(scale.size == count, f"{side}_scale must have {count} elements")
    require(np.isfinite(scale).all() and scale.all(), f"{side}_scale must be finite and not zero")
    return Pool(cells, np.resize(scale, shape))
