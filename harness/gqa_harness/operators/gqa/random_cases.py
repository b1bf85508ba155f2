"""Random valid cases of GroupQueryAttention."""

from typing import Any

from ..contrib.random_cases import RandomContribCase


class RandomGqaCase(RandomContribCase):
    dtypes = ("float16", "float16", "bfloat16", "float32", "float32")

    def own_settings(self) -> None:
        attributes, cache, inputs = self.attributes, self.cache, self.inputs
        mode = cache["mode"] = self.pick(
            "none", "growing", "growing", *["static"] * 5, "windowed", "windowed"
        )
        if mode == "none":
            cache.pop("dtype", None)
            cache.pop("scales", None)
        elif self.maybe(0.2):
            inputs["query_seqlens"] = {}
        cache["shared"] = mode in ("static", "windowed") and self.rng.random() < 0.7
        if mode == "windowed":
            window = attributes.setdefault("local_window_size", self.window())
            cache["capacity"] = window + self.pick(0, 0, 0, 1, self.length())
            if cache.get("dtype"):  # a row is a multiple of 16 bytes
                self.heads["size"] += -self.heads["size"] % (32 if cache["dtype"] == "int4" else 16)
        elif self.maybe(0.08):
            attributes["qk_output"] = self.pick(1, 2)
        if "local_window_size" not in attributes and "query_seqlens" not in inputs and self.maybe(0.2):
            attributes["causal"] = 0
        if self.maybe(0.12):
            attributes["smooth_softmax"] = 1
        if self.maybe(0.2):
            inputs["attention_bias"] = {"shape": [self.pick(1, None), self.pick(1, None), None, None]}
        if "do_rotary" in attributes and self.maybe(0.3):
            inputs["position_ids"] = {}
        if "q_norm_weight" in inputs and self.maybe(0.3):
            attributes[self.pick("q_norm_epsilon", "k_norm_epsilon")] = self.pick(1e-4, 0.5)
        self.graph["capture"] = cache["shared"] and self.maybe(0.15)
        self.draw_steps(mode)
        if not self.graph["capture"]:
            self.length_inputs()
            self.graph["producers"] = mode != "none" and not cache["shared"] and self.maybe(0.15)
        if len(self.steps) == 1 and mode != "windowed" and "query_seqlens" not in inputs and self.maybe(0.1):
            self.graph["omit"] = ["present_key", "present_value"]

    def draw_steps(self, mode: str) -> None:
        ragged, capture = "query_seqlens" in self.inputs, self.graph["capture"]
        if mode != "none" and (capture or self.rng.random() < 0.65):
            self.past = self.ragged(self.length(), least=0 if ragged or self.maybe(0.1) else 1)
        lengths, room, rows = self.past, max(self.past), 0
        for _ in range(1 if mode == "none" else self.pick(1, 1, 1, 2, 3, 5)):
            step: dict[str, Any] = {}
            if mode == "static" and min(lengths) > 1 and self.steps and self.maybe(0.2):
                step["undo"] = [self.rng.randrange(min(n, 20)) for n in lengths]
                lengths = [n - undone for n, undone in zip(lengths, step["undo"], strict=True)]
            prompt = not any(lengths)
            if not (capture and rows):
                several = prompt or ((ragged or self.batch == 1) and self.rng.random() < 0.5)
                rows = self.length() if several else 1
            new = [rows] * self.batch
            if ragged or (prompt and mode != "windowed"):
                new = [max(n, not held) for n, held in zip(self.ragged(rows, 0), lengths, strict=True)]
                if not capture and self.maybe(0.15):
                    step["rows"] = rows = rows + self.pick(1, 3, 16)
            packed = self.graph["packed_qkv"]
            if mode == "static" and not (ragged or packed or capture) and min(lengths) >= rows:
                step["append"] = not self.maybe(0.12)
            room = max(room, max(lengths) + rows)
            lengths = [held + n * step.get("append", True) for held, n in zip(lengths, new, strict=True)]
            if mode == "static" and not (prompt or capture) and self.maybe(0.15):
                step["total"] = max(*lengths, rows) + self.length()
                room = max(room, step["total"])
            self.steps.append(step | {"new": new})
        if mode == "static":
            self.cache["capacity"] = room + self.pick(0, 0, 1, -room % 64, self.length())

    def length_inputs(self) -> None:
        seqlens: dict[str, Any] = {}
        total: dict[str, Any] = {}
        if self.maybe(0.2):
            seqlens["shape"] = self.pick([self.batch, 1], [1, self.batch], [1, self.batch, 1])
        elif self.maybe(0.15):
            seqlens["source"] = self.pick("computed", "mask_sum")
        if self.maybe(0.2):
            total["shape"] = []
        if self.maybe(0.2):
            total["source"] = self.pick("computed", "initializer", "mask_shape", "mask_max")
        self.inputs |= {
            name: given for name, given in (("seqlens_k", seqlens), ("total_sequence_length", total)) if given
        }
