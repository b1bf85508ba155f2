"""Random valid cases of Kernel."""

from typing import Any, get_args

from ...cases.schema import CacheDtype, Scales
from ..random_cases import RandomCase
from .planning import MASKS, NUMBERS, TENSORS
from .problem import LAYOUTS


class RandomKernelCase(RandomCase):
    def case(self) -> dict[str, Any]:
        self._cache()
        self._softmax()
        self._gradients()
        if self.rng.random() < 0.75:
            self.past = self.ragged(self.length(), least=0)
        for _ in range(self.pick(1, 1, 2, 3)):
            new = [1] * self.batch if self.rng.random() < 0.4 else self.ragged(self.length(), least=0)
            self.steps.append({"new": new, "append": not self.maybe(0.15)})
        if self.batch == 1 and "bias" in self.inputs and self.maybe(0.5):
            self.attributes["broadcast"] = "heads"
        settings = self.settings(self.pick("float16", "float16", "bfloat16", "float32"))
        if "dtype" not in self.cache and not self.attributes.get("backward") and self.maybe(0.15):
            settings["data"]["unused"] = "nan"
        return settings

    def _cache(self) -> None:
        odd = self.maybe(0.3)
        self.cache["block_size"] = self.pick(1, 2, 3, 8, 48) if odd else self.pick(16, 16, 32, 64, 256)
        if self.maybe(0.2):
            self.cache |= {
                "dtype": self.pick("int8", "float8"),
                "scales": self.pick("per_tensor", "per_channel"),
            }
        elif self.heads["size"] % 32 == 0 and self.maybe(0.1):
            self.cache |= {"dtype": self.pick(*get_args(CacheDtype)), "scales": self.pick(*get_args(Scales))}
            return
        if self.cache.get("dtype") == "float8" and self.maybe(0.4):
            self.inputs["q_scale"] = {}
        if self.maybe(0.3):
            self.attributes["layout"] = self.pick(*LAYOUTS[1:-1])
        if self.maybe(0.15):
            self.heads["value"] = 8 * self.rng.randint(1, self.heads["size"] // 8)
            self.attributes["latent"] = self.pick(None, 1)

    def _softmax(self) -> None:
        offered = {
            **{name: 1 + self.length() for name, kind in NUMBERS.items() if kind == "keys"},
            "causal": 0,
            "window": self.window(),
            "top_left": 1,
            "lse": 1,
            "replanned": 1,
            "softcap": self.pick(2.0, 30.0),
            "do_rotary": int(self.heads["size"] % 2 == 0),
            "scale": self.pick(0.05, 0.2),
        }
        self.attributes |= {name: value for name, value in offered.items() if self.maybe(0.15)}
        self.attributes.pop("window_right", None)
        if "causal" in self.attributes and self.maybe(0.4):
            self.attributes["window_right"] = self.length()
        self.inputs |= {name: {} for name in ("tree_mask", *TENSORS) if self.maybe(0.12)}
        if self.inputs.keys().isdisjoint(MASKS) and self.maybe(0.1):
            self.attributes["top_k"] = 1 + self.length()

    def _gradients(self) -> None:
        others = self.cache.get("dtype"), self.attributes.get("latent"), self.attributes.get("do_rotary")
        if not any(others) and self.maybe(0.35):
            self.attributes["backward"] = 1
            self.attributes |= {f"d{name}": 1 for name in ("sink", "bias") if name in self.inputs}
