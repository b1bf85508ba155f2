"""A model's PagedAttention node as the settings of a case."""

from typing import Any

from ..contrib.node_reader import ContribNodeReader
from ..node_reader import CHUNK, DECODES, beginning


class PagedNodeReader(ContribNodeReader):
    past = "key_cache"
    implied = (*ContribNodeReader.implied, "cumulative_sequence_length", "past_seqlens", "block_table")

    def lengths(self, cache: dict[str, Any]) -> dict[str, Any]:
        """A prompt beside a sequence that crosses into its next block, then a mixed step and decodes."""
        start, first = beginning(self.attributes.get("local_window_size"))
        cache["block_size"] = self[self.past].size(1) or self.hints.block_size
        steps = [{"new": [first, CHUNK]}, {"new": [1, CHUNK]}, {"new": [1, 1], "repeat": DECODES}]
        if "key_cache_out" not in self.names:
            del steps[1:]
        return {"past": [start, max(cache["block_size"] - 2, 0)], "steps": steps}

    def input_settings(self, role: str, batch: int) -> dict[str, Any]:
        has_lower_bound = (role, self[role].shape) == ("attention_metadata", (3,))
        return {"source": self.source(role)} | ({"shape": (3,)} if has_lower_bound else {})
