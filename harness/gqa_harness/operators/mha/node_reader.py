"""A model's MultiHeadAttention node as the settings of a case."""

from typing import Any

from ..node_reader import CHUNK, DECODES, PROMPT, NodeReader
from .lowering import PRESENT


class MhaNodeReader(NodeReader):
    def case(self) -> dict[str, Any]:
        packed, cached = "key" not in self.names, "past_key" in self.names
        static = cached and "past_sequence_length" in self.names
        batch = self["query"].size(0) or self["past_key"].size(0) or 2
        has, implied = self.names.keys() & {*PRESENT, "qk"}, {*PRESENT} if cached else set()
        cache: dict[str, Any] = {"mode": "static" if static else "growing" if cached else "none"}
        cache |= {"shared": True, "capacity": self["past_key"].size(2)} if static else {}
        return {
            "dtype": self.dtype("query", "key", "value", "output", "bias", "past_key"),
            "heads": self.heads(),
            "attributes": {name: value for name, value in self.attributes.items() if name != "num_heads"},
            "cache": cache,
            "inputs": self.inputs(batch, static),
            "graph": {"packed_qkv": packed, "outputs": sorted(has - implied), "omit": sorted(implied - has)},
            **(self.cached_steps(batch, static) if cached else self.plain_steps(batch)),
        }

    @property
    def key_rank(self) -> int:
        if "value" not in self.names:
            return 5
        return len(self["key"].shape or self["value"].shape or ()) or 3

    def heads(self) -> dict[str, int]:
        if not isinstance(heads := self.attributes.get("num_heads"), int) or heads <= 0:
            raise ValueError("num_heads must be positive")
        sizes = [
            self["past_key"].size(3),
            self.width("query") // (heads if "key" in self.names else 1),
            self.width("key") // (heads if self.key_rank == 3 else 1),
            self.hints.head_size,
        ]
        if not (size := next(filter(None, sizes), None)):
            raise ValueError("the model does not say how wide a head is; give --head-size")
        value = self.key_rank == 3 and self.width("value") // heads
        return {"query": heads, "kv": heads, "size": size} | (
            {"value": value} if value not in (0, size) else {}
        )

    def inputs(self, batch: int, static: bool) -> dict[str, Any]:
        optional = ("bias", "key_padding_mask", "attention_bias", *["cache_indirection"] * static)
        given: dict[str, Any] = {
            role: {"source": self.source(role)} for role in optional if role in self.names
        }
        if "key" in self.names and self.key_rank > 3:
            given["key"] = {"shape": [None] * self.key_rank}
        if "key_padding_mask" in given:
            # onnx infers no shape for this node, which the optimiser puts at the start of BERT.
            maker = self.scope.producers.get(self.names["key_padding_mask"])
            lengths = maker and maker.op_type == "EmbedLayerNormalization"
            if (shape := (None,) if lengths else self["key_padding_mask"].shape) is None:
                raise ValueError("the model does not say the rank of key_padding_mask")
            given["key_padding_mask"]["shape"] = shape if shape == (3 * batch + 2,) else [None] * len(shape)
        if "attention_bias" in given:
            leading = [1 if self["attention_bias"].size(axis) == 1 else None for axis in (0, 1)]
            given["attention_bias"]["shape"] = [*leading, None, None]
        if "cache_indirection" in given and (width := self["cache_indirection"].size(1)):
            given["cache_indirection"]["shape"] = [None, width, None]
        return given

    def plain_steps(self, batch: int) -> dict[str, Any]:
        """A K with a length of its own is cross attention."""
        axis, rows = 2 if self.key_rank == 4 else 1, self["query"].size(1)
        lengths = self["key"].dimension(axis), self["query"].dimension(1)
        if self.key_rank != 4 and (None in lengths or lengths[0] == lengths[1]):
            return {"steps": [{"new": [rows or self["key"].size(1) or PROMPT] * batch}]}
        counts = [rows] if rows else [1] if self.attributes.get("unidirectional") else [CHUNK, 1]
        return {"steps": [{"new": [self["key"].size(axis) or PROMPT] * batch, "rows": n} for n in counts]}

    def cached_steps(self, batch: int, static: bool) -> dict[str, Any]:
        """A prompt, a chunk and some decodes, as far as the shapes allow."""
        rows, held = self["query"].size(1), self["past_key"].size(2)
        chunks = [] if "cache_indirection" in self.names else [CHUNK]
        start, counts = (PROMPT, [rows] * DECODES) if rows else (0, [PROMPT, *chunks, *[1] * DECODES])
        if "present_key" not in self.names or (held is not None and not static):
            start, counts = PROMPT if held is None or static else held, counts[-1:]
        if static and held:
            while len(counts) > 1 and sum(counts) > held:
                del counts[0]
            start = max(0, min(start, held - sum(counts)))
        steps = [{"new": [count] * batch, "repeat": counts.count(count)} for count in dict.fromkeys(counts)]
        return {"past": [start] * batch if start else None, "steps": steps}
