"""Random valid cases of PagedAttention."""

from ..contrib.random_cases import RandomContribCase


class RandomPagedCase(RandomContribCase):
    dtypes = ("float16", "float16", "bfloat16")

    def own_settings(self) -> None:
        attributes, cache, inputs = self.attributes, self.cache, self.inputs
        size = cache["block_size"] = self.pick(16, 16, 32, 64, 128, 256, 256, 512)
        if self.maybe(0.12):
            self.latent()
        if self.maybe(0.15):
            attributes["is_causal"] = 0
        spare = self.heads["size"] - self.heads.get("rotary", self.heads["size"])
        if spare and self.maybe(0.6):
            attributes["rotary_offset"] = 8 * self.rng.randint(1, spare // 8)
        if self.maybe(0.15):
            inputs["slot_mapping"] = {}
        capture = self.graph["capture"] = self.maybe(0.1)
        if capture or self.maybe(0.4):
            inputs["attention_metadata"] = self.pick({}, {"shape": [3]})
        if self.rng.random() < 0.75:
            self.past = self.ragged(self.length(), least=0)
        if self.batch > 1 and "slot_mapping" not in inputs and self.maybe(0.15):
            cache["prefix"] = self.pick(1, 2)
            self.past = [n + cache["prefix"] * size for n in self.past]
        cache["unmapped"] = [kind for kind in ("trailing", "evicted") if self.maybe(0.25)]
        if "local_window_size" not in attributes:
            cache["unmapped"] = [kind for kind in cache["unmapped"] if kind != "evicted"]
        for _ in range(self.pick(1, 1, 1, 2, 3, 5)):
            if capture and self.steps:
                new = self.rng.sample(self.steps[0]["new"], self.batch)
            else:
                new = [1] * self.batch if self.rng.random() < 0.4 else self.ragged(self.length(), least=0)
            self.steps.append({"new": new})
        longest = max(map(sum, zip(self.past, *(step["new"] for step in self.steps), strict=True)))
        if self.maybe(0.4):
            cache["columns"] = -(-longest // size) + self.pick(0, 0, 3, 20)
        if "kv_cache_layout" not in attributes and self.maybe(0.1):
            self.graph["omit"] = ["key_cache_out", "value_cache_out"]

    def latent(self) -> None:
        heads, attributes = self.heads, self.attributes
        heads["query"], heads["kv"] = heads["query"] // heads["kv"], 1
        attributes["kv_cache_layout"], self.graph["packed_qkv"] = "LATENT", False
        for name in ("head_sink", "q_norm_weight", "k_norm_weight"):
            self.inputs.pop(name, None)
        attributes.pop("qk_norm_epsilon", None)
        if self.cache.get("dtype"):
            self.cache |= {"dtype": self.pick("int8", "float8"), "scales": self.cache["scales"][:1]}
        if self.rng.random() < 0.7:
            attributes["v_head_size"] = 8 * self.rng.randint(1, heads["size"] // 8)
            attributes.setdefault("scale", round(heads["size"] ** -0.5, 4))
