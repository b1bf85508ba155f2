"""Random cases that keep the contract, with lengths on and beside the edges of tiles."""

import random
from typing import Any, TypeVar

from ..cases.catalogue import Entry
from ..cases.operators import GQA, PAGED
from ..cases.schema import Case
from ..judging.oracle import work
from ..tensors import footprint

# Many small cases find more than a few large ones.
MAX_WORK = 1e8
MAX_BYTES = 48 << 20

EDGES = (8, 16, 16, 32, 32, 64, 64, 128, 128, 256, 256, 512, 1024, 2048, 4096)
HEAD_SIZES = (8, 16, 24, 32, 40, 48, 64, 64, 64, 72, 80, 96, 112, 128, 128, 128, 160, 192, 256, 256, 320, 512)
GROUPS = (1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 16, 32)

T = TypeVar("T")


def draw(rng: random.Random) -> Entry:
    while True:
        try:
            entry = Entry.of(Case.model_validate(_Draft(rng).case()))
        except ValueError:  # settings that contradict each other
            continue
        if work(entry) <= MAX_WORK and footprint(entry) <= MAX_BYTES:
            return entry


class _Draft:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.zeal = self.pick(
            0.4, 1, 1, 1.6
        )  # fast paths take only plain cases, and others need crowded ones
        self.batch = self.pick(1, 1, 1, 2, 2, 3, 4, 7)
        kv = self.pick(1, 1, 2, 2, 3, 4, 8)
        self.heads = {"query": kv * self.pick(*GROUPS), "kv": kv, "size": self.pick(*HEAD_SIZES)}
        self.attributes: dict[str, Any] = {}
        self.cache: dict[str, Any] = {}
        self.inputs: dict[str, dict[str, Any]] = {}
        self.graph: dict[str, Any] = {}
        self.past = [0] * self.batch
        self.steps: list[dict[str, Any]] = []

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def maybe(self, chance: float) -> bool:
        return self.rng.random() < chance * self.zeal

    def length(self) -> int:
        kind = self.rng.random()
        if kind < 0.65:
            return self.rng.randint(1, 9 if kind < 0.3 else 80 if kind < 0.55 else 700)
        return self.pick(*EDGES) * self.pick(1, 1, 1, 3) + self.pick(-2, -1, -1, 0, 0, 1, 1)

    def case(self) -> dict[str, Any]:
        op = self.pick(GQA, GQA, GQA, PAGED, PAGED)
        dtype = self.pick("float16", "float16", "bfloat16", *["float32"] * 2 * (op == GQA))
        self.arithmetic()
        if op == GQA:
            self.dense()
        else:
            self.paged()
        self.surroundings()
        self.magnitudes()
        parts = ("heads", "attributes", "cache", "inputs", "graph", "steps")
        return {
            "id": "fuzz",
            "op": op,
            "dtype": dtype,
            "past": self.past if any(self.past) else None,
            "data": {"values": self.pick("coded", "coded", "coded", "dense", "thin", "positive")},
            **{name: getattr(self, name) for name in parts},
        }

    def arithmetic(self) -> None:
        """What both operators have."""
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
            attributes["local_window_size"] = self.length()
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

    def dense(self) -> None:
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
            window = attributes.setdefault("local_window_size", self.length())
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
        self.dense_steps(mode)
        if not self.graph["capture"]:
            self.length_inputs()
            self.graph["producers"] = mode != "none" and not cache["shared"] and self.maybe(0.15)
        if len(self.steps) == 1 and mode != "windowed" and "query_seqlens" not in inputs and self.maybe(0.1):
            self.graph["omit"] = ["present_key", "present_value"]

    def dense_steps(self, mode: str) -> None:
        ragged, capture = "query_seqlens" in self.inputs, self.graph["capture"]
        if mode != "none" and (capture or self.rng.random() < 0.65):
            self.past = self.spread(self.length(), least=0 if ragged or self.maybe(0.1) else 1)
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
                new = [max(n, not held) for n, held in zip(self.spread(rows, 0), lengths, strict=True)]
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

    def spread(self, longest: int, least: int) -> list[int]:
        """A length for each sequence, of which one is `longest`."""
        if self.rng.random() < 0.25:
            return [longest] * self.batch
        others = [
            self.pick(least, 1, self.rng.randint(least, longest), min(self.length(), longest))
            for _ in range(self.batch - 1)
        ]
        return self.rng.sample([longest, *others], self.batch)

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

    def paged(self) -> None:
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
            self.past = self.spread(self.length(), least=0)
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
                new = [1] * self.batch if self.rng.random() < 0.4 else self.spread(self.length(), least=0)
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
