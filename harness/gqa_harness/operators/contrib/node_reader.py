"""Reading what the nodes of both operators have."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from onnx import TensorProto

from ..node_reader import NodeReader

CACHE_DTYPES: dict[int, str] = {
    TensorProto.INT8: "int8",
    TensorProto.UINT8: "int4",
    TensorProto.FLOAT8E4M3FN: "float8",
}


class ContribNodeReader(NodeReader, ABC):
    past: ClassVar[str]  # the input that holds the cached keys
    implied: ClassVar[tuple[str, ...]] = (
        "cos_cache",
        "sin_cache",
        "k_scale",
        "v_scale",
    )  # a case need not name them

    @property
    def packed(self) -> bool:
        return "key" not in self.names

    @abstractmethod
    def lengths(self, cache: dict[str, Any]) -> dict[str, Any]:
        """`past` and `steps`. It also completes the settings of the cache."""

    @abstractmethod
    def input_settings(self, role: str, batch: int) -> dict[str, Any]: ...

    def case(self) -> dict[str, Any]:
        cache = self.quantisation()
        lengths = self.lengths(cache)
        derived = {"num_heads", "kv_num_heads", "sliding_window_cache"}
        derived |= {"k_quant_type", "v_quant_type", "kv_cache_bit_width"} if "dtype" in cache else set()
        caches = list(self.operator.caches)[: 1 if self.attributes.get("kv_cache_layout") == "LATENT" else 2]
        literal = all(self["query"].size(axis) is not None for axis in (0, 1))
        return {
            "dtype": self.dtype(
                "query", "key", "value", "output", self.past, "cos_cache", "head_sink", "q_norm_weight"
            ),
            "heads": self.heads(),
            "attributes": {name: value for name, value in self.attributes.items() if name not in derived},
            "cache": cache,
            "inputs": self.inputs(len(lengths["steps"][0]["new"])),
            "graph": {
                "packed_qkv": self.packed,
                "omit": [name for name in caches if name not in self.names],
                "dims": "literal" if literal and self[self.past].size(2) is not None else "auto",
            },
            **lengths,
        }

    def heads(self) -> dict[str, int]:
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
            self.hints.head_size,
        ]
        if not (size := next(filter(None, sizes), None)):
            raise ValueError("the model does not say how wide a head is; give --head-size")
        rotary = 2 * (self["cos_cache"].size(1) or 0)
        return {"query": query, "kv": kv, "size": size} | (
            {"rotary": rotary} if rotary not in (0, size) else {}
        )

    def quantisation(self) -> dict[str, Any]:
        kinds = [str(self.attributes.get(f"{side}_quant_type", "none")).lower() for side in "kv"]
        if kinds[0] == "none":
            return {}
        if self[self.past].type not in CACHE_DTYPES:
            raise ValueError("the model does not say that its quantised cache is int8, uint8 or float8")
        scales = [kind for kind in dict.fromkeys(kinds) if kind != "none"]
        return {"dtype": CACHE_DTYPES[self[self.past].type], "scales": scales}

    def inputs(self, batch: int) -> dict[str, Any]:
        """Those after Q, K, V and the caches."""
        given = {
            role: self.input_settings(role, batch) for role in self.operator.inputs[5:] if role in self.names
        }
        return {
            role: each
            for role, each in given.items()
            if each != {"source": "feed"} or role not in self.implied
        }
