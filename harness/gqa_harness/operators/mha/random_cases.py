"""Random valid cases of MultiHeadAttention."""

from typing import Any

from ..random_cases import RandomCase


class RandomMhaCase(RandomCase):
    def case(self) -> dict[str, Any]:
        heads = self.heads
        heads["query"] = heads["kv"] = self.pick(1, 2) if self.large else self.pick(1, 2, 3, 4, 6, 12, 16)
        if self.maybe(0.1):
            heads["size"] = self.rng.randint(1, 70)
        causal = self.rng.random() < 0.4
        self.attributes |= {"unidirectional": 1} if causal else {}
        if self.maybe(0.25):
            self.attributes["scale"] = round(self.pick(0.01, 0.3, 0.5, 2, 3) / heads["size"] ** 0.5, 4)
        self.cache["mode"] = self.pick("none", "none", "none", "growing", "growing", "static")
        if self.cache["mode"] == "none":
            self.without_cache(causal)
        else:
            self.with_cache()
        if self.maybe(0.3) and len(self.inputs.get("key", {}).get("shape", ())) != 5:
            self.inputs["bias"] = {}
        if self.maybe(0.3):
            self.inputs["attention_bias"] = {"shape": [self.pick(None, 1), self.pick(None, 1), None, None]}
        if self.maybe(0.15):
            self.graph["dims"] = self.pick("literal", "symbolic")
        settings = self.settings(self.pick("float32", "float32", "float16", "float16", "bfloat16"))
        if self.maybe(0.45):
            rank = self.pick(1, 1, 2, 2, 3)
            shape = [self.pick(None, 3 * self.batch + 2)] if rank == 1 else [None] * rank
            self.inputs["key_padding_mask"] = {"shape": shape}
            if len(shape) > 1:
                settings["data"]["mask"] = {"pattern": self.pick("random", "padding")}
                if self.maybe(0.2):
                    self.attributes["mask_filter_value"] = self.pick(-2.0, -30000.0)
        return settings

    def without_cache(self, causal: bool) -> None:
        form = self.pick("separate", "separate", "separate", "packed_qkv", "packed_kv", "heads_first_kv")
        self.graph["packed_qkv"] = form == "packed_qkv"
        if form in ("packed_kv", "heads_first_kv"):
            self.inputs["key"] = {"shape": [None] * (5 if form == "packed_kv" else 4)}
        if form == "separate" and self.maybe(0.25):
            self.heads["value"] = self.pick(self.rng.randint(1, 70), 32, 64, 128, 256)
        elif form == "separate" and self.maybe(0.2):
            self.graph["outputs"] = ["present_key", "present_value"]
        elif self.maybe(0.1):
            self.graph["outputs"] = ["qk"]
        for _ in range(self.pick(1, 1, 2)):
            crosses = not causal and form != "packed_qkv" and self.rng.random() < 0.5
            rows = self.pick(1, self.length()) if crosses else None
            self.steps.append({"new": [self.length()] * self.batch, "rows": rows})

    def with_cache(self) -> None:
        self.cache["shared"] = self.cache["mode"] == "static"
        self.past = [self.pick(0, self.length(), self.length())] * self.batch
        beams = self.cache["shared"] and self.batch > 1 and self.maybe(0.4)
        self.inputs |= {"cache_indirection": {}} if beams else {}
        for _ in range(self.pick(1, 1, 2, 3)):
            self.steps.append({"new": [1 if beams else self.pick(1, self.length())] * self.batch})
