"""Random settings that both operators have."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ..random_cases import RandomCase


class RandomContribCase(RandomCase, ABC):
    dtypes: ClassVar[tuple[str, ...]]  # to draw from

    def case(self) -> dict[str, Any]:
        dtype = self.pick(*self.dtypes)
        self.arithmetic()
        self.own_settings()
        self.surroundings()
        self.magnitudes()
        return self.settings(dtype)

    @abstractmethod
    def own_settings(self) -> None:
        """The cache, the steps, and the features that only this operator has."""

    def arithmetic(self) -> None:
        size, attributes = self.heads["size"], self.attributes
        if size % 16 == 0 and self.maybe(0.4):
            attributes["do_rotary"] = 1
            if self.maybe(0.4):
                attributes["rotary_interleaved"] = 1
            if self.maybe(0.4):
                self.heads["rotary"] = 16 * self.rng.randint(1, size // 16)
        if self.maybe(0.25):
            attributes["scale"] = round(self.pick(0.01, 0.3, 0.5, 2, 3, 8, -1) / size**0.5, 4)
        if self.maybe(0.2):
            attributes["softcap"] = self.pick(0.25, 1.0, 2.0, 5.0, 30.0, 50.0)
        if self.maybe(0.3):
            attributes["local_window_size"] = self.window()
        if self.maybe(0.2):
            self.inputs["head_sink"] = {}
        if self.maybe(0.15):
            self.inputs |= {"q_norm_weight": {}, "k_norm_weight": {}}
            if self.maybe(0.4):
                attributes["qk_norm_epsilon"] = self.pick(1e-5, 0.01, 1.0)
        if self.maybe(0.25):
            self.cache["dtype"] = self.pick("int8", "int8", "int4", "float8")
            self.cache["scales"] = self.pick(
                *[["per_tensor"], ["per_channel"]] * 2,
                ["per_tensor", "per_channel"],
                ["per_channel", "per_tensor"],
            )
        self.graph["packed_qkv"] = self.maybe(0.25)

    def surroundings(self) -> None:
        if not self.graph["capture"]:
            self.graph["dims"] = self.pick("literal", "symbolic") if self.maybe(0.2) else "auto"
            self.graph["consumer"] = self.heads["query"] * self.heads["size"] <= 512 and self.maybe(0.08)
        if self.maybe(0.25):  # as in a real model
            weights: list[str] = [
                name for name in ("head_sink", "q_norm_weight", "k_norm_weight") if name in self.inputs
            ]
            weights += ["cos_cache", "sin_cache"] * ("do_rotary" in self.attributes)
            weights += ["k_scale", *["v_scale"] * self.separate] * ("dtype" in self.cache)
            self.inputs |= {name: {"source": "initializer"} for name in weights}

    @property
    def separate(self) -> bool:
        return "kv_cache_layout" not in self.attributes

    def magnitudes(self) -> None:
        """Sharp and flat rows of weights, logits with a common offset, and values far from 1."""
        choices: dict[str, tuple[dict[str, float], ...]] = {
            "query": ({"std": 0.05}, {"std": 3}, {"std": 10}, {"mean": 1}),
            "key": ({"std": 3}, {"mean": 1}, {"mean": -2}),
        }
        if self.separate:
            choices["value"] = ({"std": 0.001}, {"std": 20}, {"mean": 3})
        if "attention_bias" in self.inputs:
            choices["attention_bias"] = ({"std": 8}, {"mean": -30}, {"mean": 30})
        if "head_sink" in self.inputs:
            choices["head_sink"] = ({"mean": -20}, {"mean": 6})
        for name, changes in choices.items():
            if self.maybe(0.12):
                self.inputs[name] = self.inputs.get(name, {}) | self.pick(*changes)
