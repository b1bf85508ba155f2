"""The random choices from which an operator drafts a case for `fuzz`: lengths on and beside tile edges."""

import random
from typing import Any, TypeVar

EDGES = (8, 16, 16, 32, 32, 64, 64, 128, 128, 256, 256, 512, 1024, 2048, 4096)
HEAD_SIZES = (8, 16, 24, 32, 40, 48, 64, 64, 64, 72, 80, 96, 112, 128, 128, 128, 160, 192, 256, 256, 320, 512)
GROUPS = (1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 16, 32)

T = TypeVar("T")


class RandomCase:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        # Fast paths take only plain cases, and other paths need crowded ones.
        self.crowding = self.pick(0.4, 1, 1, 1.6)
        # Some drafts reach the sizes of real models, with few KV heads to pay for it.
        self.large = rng.random() < 0.3
        self.batch = self.pick(1, 1, 1, 2, 9, 17, 33, 65) if self.large else self.pick(1, 1, 1, 2, 2, 3, 4, 7)
        kv = self.pick(1, 2) if self.large else self.pick(1, 1, 2, 2, 3, 4, 8)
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
        return self.rng.random() < chance * self.crowding

    def length(self) -> int:
        kind = self.rng.random()
        if self.large and kind > 0.6:
            return self.pick(128, 256, 384, 1024, 8192, 8192, 16384) + self.pick(0, 1, 1, 2, 37)
        if kind < 0.65:
            return self.rng.randint(1, 9 if kind < 0.3 else 80 if kind < 0.55 else 700)
        return self.pick(*EDGES) * self.pick(1, 1, 1, 3) + self.pick(-2, -1, -1, 0, 0, 1, 1)

    def window(self) -> int:
        """Beside large lengths, one that is wider than a tile and still hides keys."""
        return self.pick(127, 137, 261, 1025, 1026, 1100) if self.large else self.length()

    def ragged(self, longest: int, least: int) -> list[int]:
        """A length for each sequence, of which one is `longest`."""
        if self.rng.random() < 0.25:
            return [longest] * self.batch
        others = [
            self.pick(least, 1, self.rng.randint(least, longest), min(self.length(), longest))
            for _ in range(self.batch - 1)
        ]
        return self.rng.sample([longest, *others], self.batch)

    def settings(self, dtype: str) -> dict[str, Any]:
        parts = ("heads", "attributes", "cache", "inputs", "graph", "steps")
        return {
            "dtype": dtype,
            "past": self.past if any(self.past) else None,
            "data": {"values": self.pick("coded", "coded", "coded", "dense", "thin", "positive")},
            **{name: getattr(self, name) for name in parts},
        }
