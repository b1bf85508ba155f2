"""The kernel libraries that have a provider's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    function: str  # and its module in worker/runtimes/libraries/
    remedy: str


LIBRARIES = {
    "torch-sdpa": Library("sdpa", "Install it with: pip install torch"),
    "torch-flex": Library("flex", "Install it with: pip install torch"),
}
