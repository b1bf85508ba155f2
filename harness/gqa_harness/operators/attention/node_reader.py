"""A model's Attention node, with the block around it, as the settings of a case."""

from typing import Any

from onnx import NodeProto, helper

from ...models.scope import Known, domain_of
from ..node_reader import CHUNK, DECODES, PROMPT, NodeReader, attributes_of, beginning
from .names import NODE_INPUTS, OPSETS, PRESENT, SCORES, rows_first

REPEATING = ("Unsqueeze", "Expand", "Reshape")  # how exporters give each query head a KV head of its own


class AttentionNodeReader(NodeReader):
    def case(self) -> dict[str, Any]:
        if self.names.keys() & {*self.operator.inputs} - {*NODE_INPUTS} or not self.names.keys() >= {*"QKV"}:
            raise ValueError(f"its inputs must be Q, K, V and at most {', '.join(NODE_INPUTS[3:])}")
        dtype = self.dtype("Q", "K", "Y", "past_key")
        self.rank = len(self["Q"].shape or ()) or (3 if "q_num_heads" in self.attributes else 4)
        self.settings: dict[str, Any] = {
            "dtype": dtype,
            "heads": self.heads(),
            "attributes": dict(self.attributes),
            "cache": {"mode": "growing" if "past_key" in self.names else "none"},
            "inputs": {},
            "graph": {"opset": min(self.scope.opset, OPSETS[-1]), "rank": self.rank},
            "data": {},
        }
        for name in ("q_num_heads", "kv_num_heads") if self.rank == 3 else ():
            del self.settings["attributes"][name]
        new_keys = self.static_cache()
        self.outputs()
        self.lengths(self.scope.known(new_keys))
        self.rotary(new_keys)
        self.mask()
        if (value_type := _type_name(self["V"])) not in (None, dtype):
            self.settings["inputs"]["V"] = {"dtype": value_type}
        return self.settings

    def heads(self) -> dict[str, int]:
        if self.rank == 3:
            query, kv = (self.attributes.get(name) or 0 for name in ("q_num_heads", "kv_num_heads"))
        else:
            query, kv = self.size(1, "Q", "Y"), self.size(1, "K", "V", "past_key", "present_key")
        if min(query, kv) <= 0:
            raise ValueError("the model does not say how many query and KV heads there are")
        in_query, in_kv = (query, kv) if self.rank == 3 else (1, 1)  # heads in the last dimension
        size = self.width("Q") // in_query or self.width("K") // in_kv or self.size(3, "past_key")
        if not (size := size or self.hints.head_size or 0):
            raise ValueError("the model does not say how wide a head is; give --head-size")
        value = self.width("V") // in_kv or self.width("Y") // in_query or self.size(3, "past_value") or size
        return {"query": query, "kv": kv, "size": size} | ({"value": value} if value != size else {})

    def size(self, axis: int, *roles: str) -> int:
        """The first size that the model states for these tensors, or 0."""
        return next(filter(None, (self[role].size(axis) for role in roles)), 0)

    def producer(self, name: str, op: str, through: tuple[str, ...] = ()) -> NodeProto | None:
        """The standard node of this kind that makes a tensor."""
        node = self.scope.producers.get(name)
        for _ in range(len(through)):
            if node and node.op_type in through:
                node = self.scope.producers.get(node.input[0])
        return node if node and node.op_type == op and not domain_of(node.domain) else None

    def static_cache(self) -> str:
        """Sets a cache outside the node, if there is one. Returns the name of a step's new keys."""
        settings, key = self.settings, self.names["K"]
        scatter = self.producer(key, "TensorScatter", ("Transpose",))
        own = attributes_of(scatter) if scatter else {}
        swapped = rows_first(self.rank, own.get("axis"))
        # Any other arrangement is left out, and the node gets the whole cache.
        if scatter and (swapped == (scatter.output[0] == key) or "past_key" in self.names):
            scatter = None
        if scatter or "nonpad_kv_seqlen" in self.names:
            settings["cache"] = {"mode": "static", "capacity": self["K"].size(-2)}
        if not scatter:
            return key
        circular = own.pop("mode", "") == "circular"
        settings["cache"] |= {"scatter": "circular" if circular else "linear", "shared": self.hints.shared}
        settings["cache"]["capacity"] = settings["cache"]["capacity"] or (PROMPT if circular else None)
        settings["attributes"] |= own
        if "nonpad_kv_seqlen" not in self.names:
            settings["inputs"]["nonpad_kv_seqlen"] = None
        if not any(scatter.input[2:]):
            settings["inputs"]["write_indices"] = None
        transpose = self.producer(scatter.input[1], "Transpose") if swapped else None
        return str(transpose.input[0] if transpose else scatter.input[1])

    def outputs(self) -> None:
        implied = {*PRESENT} if "past_key" in self.names else set()
        implied |= {SCORES} if "qk_matmul_output_mode" in self.attributes else set()
        present = self.names.keys() & {*PRESENT, SCORES}
        self.settings["graph"] |= {"outputs": sorted(present - implied), "omit": sorted(implied - present)}

    def lengths(self, new_keys: Known) -> None:
        """A prompt, a chunk and some decodes, as far as the shapes allow."""
        settings, cache = self.settings, self.settings["cache"]
        batch, rows, held = (
            self.size(0, "Q", "K", "past_key") or 1,
            self["Q"].size(-2),
            self["past_key"].size(2),
        )
        left = self.attributes.get("left_window_size", -1)
        start, first = beginning(left + 1 if isinstance(left, int) else None)
        counts = [rows] * (DECODES if rows == 1 else 2) if rows else [first, CHUNK, *[1] * DECODES]
        start = start or (PROMPT if rows == 1 else 0)
        if cache["mode"] == "none":
            # A K with a length of its own is a cache that the model keeps itself, or cross attention.
            own_length = new_keys.dimension(-2) != self["Q"].dimension(-2)
            totals = [start + sum(counts[: index + 1]) for index in range(len(counts))]
            pairs = zip(counts, totals, strict=True) if own_length else [(counts[0], counts[0])]
            sizes = dict.fromkeys((queries, new_keys.size(-2) or keys) for queries, keys in pairs)
            steps = [{"new": [keys] * batch, "rows": None if n == keys else n} for n, keys in sizes]
            settings["steps"] = steps
            return
        if held is not None or "present_key" in settings["graph"]["omit"]:
            start, counts = PROMPT if held is None else held, counts[:1]
        if "write_indices" in settings["inputs"]:  # every write would go to the first row
            start, counts = 0, counts[:1]
        if capacity := cache.get("capacity"):
            counts = [rows or min(count, capacity) for count in counts]
        if capacity and cache.get("scatter") != "circular":
            counts[0] = rows or max(1, min(counts[0], capacity - sum(counts[1:])))
            while len(counts) > 1 and sum(counts) > capacity:
                counts.pop()
            start = max(0, min(start, capacity - sum(counts)))
        settings["past"] = [start] * batch if start else None
        settings["steps"] = [{"new": [n] * batch, "repeat": counts.count(n)} for n in dict.fromkeys(counts)]

    def rotary(self, new_keys: str) -> None:
        """Only if the new keys are rotated like the queries, or K is a whole cache."""
        settings, cache = self.settings, self.settings["cache"]
        node = self.producer(self.names["Q"], "RotaryEmbedding")
        whole_cache = cache["mode"] == "static" and "scatter" not in cache
        alike = self.producer(new_keys, "RotaryEmbedding", REPEATING)
        if not node or not (whole_cache or alike) or any(step.get("rows") for step in settings["steps"]):
            return
        own = attributes_of(node)
        settings["graph"]["rotary"] = True
        settings["heads"]["rotary"] = own.get("rotary_embedding_dim") or None
        settings["attributes"] |= {"interleaved": 1} if own.get("interleaved") else {}
        if not any(node.input[3:]):
            settings["inputs"]["position_ids"] = None
        elif node.input[1] in self.scope.constants:
            settings["inputs"] |= {name: {"source": "initializer"} for name in ("cos_cache", "sin_cache")}

    def mask(self) -> None:
        if "attn_mask" not in self.names:
            return
        mask, type_name = self["attn_mask"], _type_name(self["attn_mask"])
        if mask.shape is None or type_name is None:
            raise ValueError("the model does not say the type and rank of attn_mask")
        shape = [1 if size == 1 else None for size in mask.shape[:-1]] + [None] * bool(mask.shape)
        self.settings["inputs"]["attn_mask"] = {
            "source": self.source("attn_mask"),
            "shape": shape,
            "dtype": None if type_name == self.settings["dtype"] else type_name,
        }
        # A mask beside no lengths is all that hides a static cache's unused rows.
        if "nonpad_kv_seqlen" in self.settings["inputs"]:
            self.settings["data"]["mask"] = {"pattern": "causal"}


def _type_name(tensor: Known) -> str | None:
    return helper.tensor_dtype_to_np_dtype(tensor.type).name if tensor.type else None
