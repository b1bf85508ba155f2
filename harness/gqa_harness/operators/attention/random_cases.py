"""Random valid cases of Attention."""

from typing import Any

from ..random_cases import RandomCase


class RandomAttentionCase(RandomCase):
    def case(self) -> dict[str, Any]:
        dtype = self.pick(
            "float16", "float16", "float16", "float32", "float32", "float32", "bfloat16", "float64"
        )
        self.mask_design: dict[str, Any] = {}
        self.graph["opset"] = self.pick(23, 24, 24, 24, 25)
        self.graph["rank"] = self.pick(3, 4)
        self.arithmetic()
        self.draw_cache()
        if dtype != "float64" and self.heads["size"] % 2 == 0 and self.maybe(0.25):
            self.rotary()
        self.draw_steps()
        if self.maybe(0.5):
            self.mask()
        self.surroundings()
        settings = self.settings(dtype)
        settings["data"]["mask"] = self.mask_design
        return settings

    def arithmetic(self) -> None:
        heads, attributes = self.heads, self.attributes
        if self.maybe(0.1):
            heads["size"] = self.rng.randint(1, 70)
        if self.maybe(0.2):
            heads["value"] = self.pick(self.rng.randint(1, 70), 32, 64, 128, 256)
        if self.rng.random() < 0.65:
            attributes["is_causal"] = 1
        if self.maybe(0.25):
            attributes["scale"] = round(self.pick(0.01, 0.3, 0.5, 2, 3) / heads["size"] ** 0.5, 4)
        if self.maybe(0.2):
            attributes["softcap"] = self.pick(0.25, 1.0, 2.0, 5.0, 30.0, 50.0)
        if self.maybe(0.12):
            attributes["qk_matmul_output_mode"] = self.rng.randrange(4)
        if self.maybe(0.1):
            attributes["softmax_precision"] = self.pick(1, 1, 10, 11, 16)
        for side in ("left_window_size", "right_window_size") if self.graph["opset"] == 25 else ():
            if self.maybe(0.5):
                attributes[side] = self.window() - 1
        for name, changes in ("Q", ({"std": 0.05}, {"std": 3})), ("K", ({"std": 3}, {"mean": 1})):
            if self.maybe(0.12):
                self.inputs[name] = dict(self.pick(*changes))
        if self.maybe(0.12):
            self.inputs["V"] = dict(self.pick({"std": 0.001}, {"std": 20}, {"mean": 3}))

    def draw_cache(self) -> None:
        mode = self.cache["mode"] = self.pick("none", "growing", *["static"] * 2 * (self.graph["opset"] > 23))
        if mode == "none" and self.maybe(0.15):
            self.graph["outputs"] = ["present_key", "present_value"]
        if mode == "static" and self.rng.random() < 0.5:
            self.cache |= {
                "scatter": self.pick("linear", "linear", "circular"),
                "shared": self.pick(True, False),
            }
            if self.graph["rank"] == 4 and self.maybe(0.2):
                self.attributes["axis"] = 1
        if mode != "none" and self.rng.random() < 0.7:
            longest = self.length()
            self.past = self.ragged(longest, least=0) if mode == "static" else [longest] * self.batch

    def rotary(self) -> None:
        self.graph["rotary"] = True
        if self.maybe(0.4):
            self.attributes["interleaved"] = 1
        if self.maybe(0.4):
            self.heads["rotary"] = 2 * self.rng.randint(1, self.heads["size"] // 2)
        if self.maybe(0.3):
            self.inputs["position_ids"] = None  # type: ignore[assignment]

    def draw_steps(self) -> None:
        static, lengths, room = self.cache["mode"] == "static", self.past, 1
        for _ in range(self.pick(1, 1, 1, 2, 3)):
            keys = self.length() if self.rng.random() < 0.6 else 1
            step: dict[str, Any] = {"new": [keys] * self.batch}
            if static and self.maybe(0.3):
                step["new"] = self.ragged(keys, least=0)
            if not self.graph.get("rotary") and self.maybe(0.25):
                step["rows"] = self.pick(1, self.length())
            self.steps.append(step)
            room = max(room, keys if self.cache.get("scatter") == "circular" else max(lengths) + keys)
            lengths = [held + new for held, new in zip(lengths, step["new"], strict=True)]
        if static:
            self.cache["capacity"] = room + self.pick(0, 0, 1, -room % 64, self.length())

    def mask(self) -> None:
        shape = [self.pick(None, 1), self.pick(None, 1), self.pick(None, None, None, None, 1), None]
        if self.graph["opset"] == 23 and self.maybe(0.2):
            shape[3] = 1
        given: dict[str, Any] = {"shape": shape[self.pick(0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 4) :]}
        design = self.mask_design
        design["pattern"] = self.pick("random", "random", "causal", "padding", "finite")
        design["empty_rows"] = self.maybe(0.2)
        design["short"] = self.graph["opset"] > 23 and self.maybe(0.15)
        if design["pattern"] != "finite" and self.rng.random() < 0.5:
            given["dtype"] = "bool"
        elif design["pattern"] != "finite":
            design["lowest"] = not design["empty_rows"] and self.maybe(0.2)
        self.inputs["attn_mask"] = given

    def surroundings(self) -> None:
        heads = self.heads
        narrow = (heads["query"] + 2 * heads["kv"]) * max(heads["size"], heads.get("value", 0)) <= 1024
        self.graph["projections"] = narrow and self.maybe(0.1)
        self.graph["optimise"] = not self.maybe(0.15)
        if self.maybe(0.2):
            self.graph["dims"] = self.pick("literal", "symbolic")
