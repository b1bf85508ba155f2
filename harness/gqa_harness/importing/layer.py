"""One attention node as the settings of a case."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ..cases.operators import GQA, OPERATORS
from .scope import Known, Scope

DTYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.FLOAT16: "float16",
    TensorProto.BFLOAT16: "bfloat16",
}
CACHE_DTYPES: dict[int, str] = {
    TensorProto.INT8: "int8",
    TensorProto.UINT8: "int4",
    TensorProto.FLOAT8E4M3FN: "float8",
}
ACTIVATIONS = ("query", "key", "value")
# Inputs that a case has without naming them.
IMPLIED = [
    "cumulative_sequence_length",
    "past_seqlens",
    "block_table",
    "cos_cache",
    "sin_cache",
    "k_scale",
    "v_scale",
]
PROMPT, CHUNK, DECODES = 37, 5, 3
LONGEST_WINDOW = 8192  # that the steps go past


class Layer:
    """Its methods raise ValueError with what the model leaves open or gets wrong."""

    def __init__(self, node: NodeProto, scope: Scope) -> None:
        self.op, self.scope, operator = node.op_type, scope, OPERATORS[node.op_type]
        if len(node.input) > len(operator.inputs):
            raise ValueError(f"it has {len(node.input)} inputs, and only {len(operator.inputs)} are known")
        roles = [
            *zip(operator.inputs, node.input, strict=False),
            *zip(operator.outputs, node.output, strict=False),
        ]
        self.names = {role: name for role, name in roles if name}
        self.operator, self.past = operator, operator.inputs[3]
        self.attributes = {each.name: _plain(helper.get_attribute_value(each)) for each in node.attribute}
        self.packed = "key" not in self.names

    def __getitem__(self, role: str) -> Known:
        return self.scope.known(self.names.get(role, ""))

    def case(self, head_size: int | None, block_size: int, shared: bool) -> dict[str, Any]:
        cache = self.quantisation()
        if self.op == GQA:
            lengths = self.dense(cache, shared)
        else:
            cache["block_size"] = self[self.past].size(1) or block_size
            lengths = self.paged()
        derived = {"num_heads", "kv_num_heads", "sliding_window_cache"}
        derived |= {"k_quant_type", "v_quant_type", "kv_cache_bit_width"} if "dtype" in cache else set()
        optional = self.operator.outputs[1 : 2 if self.attributes.get("kv_cache_layout") == "LATENT" else 3]
        literal = all(self[role].size(axis) is not None for role, axis in (("query", 0), ("query", 1)))
        return {
            "op": self.op,
            "dtype": self.dtype(),
            "heads": self.heads(head_size),
            "attributes": {name: value for name, value in self.attributes.items() if name not in derived},
            "cache": cache,
            "inputs": self.inputs(len(lengths["steps"][0]["new"])),
            "graph": {
                "packed_qkv": self.packed,
                "omit": [name for name in optional if name not in self.names],
                "dims": "literal" if literal and self[self.past].size(2) is not None else "auto",
            },
            **lengths,
        }

    def dtype(self) -> str:
        for role in (*ACTIVATIONS, "output", self.past, "cos_cache", "head_sink", "q_norm_weight"):
            if self[role].type in DTYPES:
                return DTYPES[self[role].type]
        raise ValueError("the model does not say that its activations are float32, float16 or bfloat16")

    def heads(self, fallback: int | None) -> dict[str, int]:
        query, kv = (self.attributes.get(name) for name in ("num_heads", "kv_num_heads"))
        if not (isinstance(query, int) and isinstance(kv, int) and min(query, kv) > 0):
            raise ValueError("num_heads and kv_num_heads must be positive")
        codes_in_cell = 2 if self[self.past].type == TensorProto.UINT8 else 1
        sizes = [
            (self[self.past].size(3) or 0) * codes_in_cell,
            self.width("query") // (query + 2 * kv * self.packed),
            self.width("key") // kv,
            self["q_norm_weight"].size(0),
            0 if self.attributes.get("v_head_size") else self.width("output") // query,
            fallback,
        ]
        if not (size := next(filter(None, sizes), None)):
            raise ValueError("the model does not say how wide a head is; give --head-size")
        rotary = 2 * (self["cos_cache"].size(1) or 0)
        return {"query": query, "kv": kv, "size": size} | (
            {"rotary": rotary} if rotary not in (0, size) else {}
        )

    def width(self, role: str) -> int:
        """The last dimension. Shape inference stops at contrib operators, so weights may have to tell."""
        producer = self.scope.producers.get(self.names.get(role, ""))
        if self[role].size(-1) or not producer:
            return self[role].size(-1) or 0
        if producer.op_type == "MatMul":
            return self.scope.known(producer.input[-1]).size(-1) or 0
        columns = [each.i for each in producer.attribute if each.name == "N"]
        return int(columns[0]) if producer.op_type == "MatMulNBits" and columns else 0

    def quantisation(self) -> dict[str, Any]:
        kinds = [str(self.attributes.get(f"{side}_quant_type", "none")).lower() for side in "kv"]
        if kinds[0] == "none":
            return {}
        if self[self.past].type not in CACHE_DTYPES:
            raise ValueError("the model does not say that its quantised cache is int8, uint8 or float8")
        scales = [kind for kind in dict.fromkeys(kinds) if kind != "none"]
        return {"dtype": CACHE_DTYPES[self[self.past].type], "scales": scales}

    def dense(self, cache: dict[str, Any], shared: bool) -> dict[str, Any]:
        """Sets the cache's mode, and gives a prompt, a chunk and some decodes, as far as the shapes allow."""
        past, present = self["past_key"], self["present_key"]
        batch = self["query"].size(0) or past.size(0) or 1
        rows, held = self["query"].size(1), past.size(2)
        if "past_key" not in self.names:
            cache["mode"] = "none"
            return {"steps": [{"new": [rows or PROMPT] * batch}]}
        if self.attributes.get("sliding_window_cache"):
            cache |= {"mode": "windowed", "capacity": held, "shared": True}
        elif held is not None and (held == 0 or (present.size(2) or 0) > held):
            return {"past": [held] * batch, "steps": [{"new": [rows or 1] * batch}]}
        elif held or shared or (past.dimension(2) and past.dimension(2) == present.dimension(2)):
            cache |= {"mode": "static", "capacity": held, "shared": shared}

        start, first = self.beginning()
        if (
            self["key"].size(1) == 0 or "present_key" not in self.names
        ):  # one step is all that such a node can take
            rows = rows or 1
            step: dict[str, Any] = {"new": [rows] * batch, "append": self["key"].size(1) != 0}
            return {
                "past": [min(PROMPT + rows, (held or 2**31) - rows * step["append"])] * batch,
                "steps": [step],
            }
        chunks = batch == 1 or "query_seqlens" in self.names
        if rows:
            start, counts = (
                (start or PROMPT, [1] * DECODES) if rows == 1 else (start * chunks, [rows] * (1 + chunks))
            )
        else:
            start, counts = start * chunks, [first, *[CHUNK] * chunks, *[1] * DECODES]
        if cache.get("mode") == "static" and held:
            counts[0] = rows or max(1, min(counts[0], held - sum(counts[1:])))
            while len(counts) > 1 and sum(counts) > held:
                counts.pop()
            start = max(0, min(start, held - sum(counts)))
        steps = [{"new": [count] * batch, "repeat": counts.count(count)} for count in dict.fromkeys(counts)]
        return {"past": [start] * batch if start else None, "steps": steps}

    def beginning(self) -> tuple[int, int]:
        """A past and a first step that take a sequence beyond the window."""
        window = self.attributes.get("local_window_size", -1)
        if not isinstance(window, int) or not PROMPT <= window <= LONGEST_WINDOW:
            return 0, PROMPT
        return (0, window + CHUNK) if window <= 256 else (window - CHUNK, PROMPT)

    def paged(self) -> dict[str, Any]:
        """A prompt beside a sequence that crosses into its next block, then a mixed step and decodes."""
        start, first = self.beginning()
        block = self[self.past].size(1) or 256
        steps = [{"new": [first, CHUNK]}, {"new": [1, CHUNK]}, {"new": [1, 1], "repeat": DECODES}]
        if "key_cache_out" not in self.names:
            del steps[1:]
        return {"past": [start, block - 2], "steps": steps}

    def inputs(self, batch: int) -> dict[str, Any]:
        inputs = {}
        for role in self.operator.inputs[5:]:
            if role not in self.names:
                continue
            given: dict[str, Any] = {"source": self.source(role)}
            shape = self[role].shape
            if role == "seqlens_k" and (rank := self.seqlens_rank()) > 1:
                axis = next((axis for axis, size in enumerate(shape or ()) if size != 1), 0)
                given["shape"] = [batch if index == axis else 1 for index in range(rank)]
                if given["source"] == "mask_sum" and (rank, axis) != (2, 0):
                    given["source"] = "computed"
            elif (role, shape) in (("total_sequence_length", ()), ("attention_metadata", (3,))):
                given["shape"] = shape
            elif role == "attention_bias" and 1 in (shape or ())[:2]:
                given["shape"] = [1 if self[role].size(axis) == 1 else None for axis in (0, 1)] + [None, None]
            needed = role in IMPLIED or role in ("seqlens_k", "total_sequence_length")
            if given != {"source": "feed"} or not needed:
                inputs[role] = given
        return inputs

    def seqlens_rank(self) -> int:
        if (shape := self["seqlens_k"].shape) is not None:
            return len(shape)
        total = self.scope.upstream(self.names["seqlens_k"]).get("ReduceSum")
        return 2 if total and all(each.i for each in total.attribute if each.name == "keepdims") else 1

    def source(self, role: str) -> str:
        if self.names[role] in self.scope.constants:
            return "initializer"
        upstream = self.scope.upstream(self.names[role])
        if role == "seqlens_k" and "ReduceSum" in upstream:
            return "mask_sum"
        if role == "total_sequence_length" and {"ReduceSum", "ReduceMax"} <= upstream.keys():
            return "mask_max"
        if role == "total_sequence_length" and "Shape" in upstream:
            return "mask_shape"
        return "computed" if upstream.keys() - {"Identity"} else "feed"


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(str(np.float32(value)))  # 0.1, and not 0.10000000149
    return value.decode(errors="replace") if isinstance(value, bytes) else value
