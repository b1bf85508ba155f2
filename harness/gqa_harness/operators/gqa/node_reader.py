"""A model's GroupQueryAttention node as the settings of a case."""

from typing import Any

from ..contrib.node_reader import ContribNodeReader
from ..node_reader import CHUNK, DECODES, PROMPT, beginning


class GqaNodeReader(ContribNodeReader):
    past = "past_key"
    implied = (*ContribNodeReader.implied, "seqlens_k", "total_sequence_length")

    def lengths(self, cache: dict[str, Any]) -> dict[str, Any]:
        """Sets the cache's mode, and gives a prompt, a chunk and some decodes, as far as the shapes allow."""
        past, present = self["past_key"], self["present_key"]
        shared = self.hints.shared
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

        start, first = beginning(self.attributes.get("local_window_size"))
        if self["key"].size(1) == 0 or "present_key" not in self.names:  # it can take only one step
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

    def input_settings(self, role: str, batch: int) -> dict[str, Any]:
        given: dict[str, Any] = {"source": self.source(role)}
        shape = self[role].shape
        if role == "seqlens_k" and (rank := self.seqlens_rank()) > 1:
            axis = next((axis for axis, size in enumerate(shape or ()) if size != 1), 0)
            given["shape"] = [batch if index == axis else 1 for index in range(rank)]
            if given["source"] == "mask_sum" and (rank, axis) != (2, 0):
                given["source"] = "computed"
        elif (role, shape) == ("total_sequence_length", ()):
            given["shape"] = shape
        elif role == "attention_bias" and 1 in (shape or ())[:2]:
            given["shape"] = [1 if self[role].size(axis) == 1 else None for axis in (0, 1)] + [None, None]
        return given

    def seqlens_rank(self) -> int:
        if (shape := self["seqlens_k"].shape) is not None:
            return len(shape)
        total = self.scope.upstream(self.names["seqlens_k"]).get("ReduceSum")
        return 2 if total and all(each.i for each in total.attribute if each.name == "keepdims") else 1

    def source(self, role: str) -> str:
        upstream = self.scope.upstream(self.names[role])
        if role == "seqlens_k" and "ReduceSum" in upstream:
            return "mask_sum"
        if role == "total_sequence_length" and {"ReduceSum", "ReduceMax"} <= upstream.keys():
            return "mask_max"
        if role == "total_sequence_length" and "Shape" in upstream:
            return "mask_shape"
        return super().source(role)
