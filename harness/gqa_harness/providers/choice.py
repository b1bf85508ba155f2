"""What the user asked for."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    timeout: float = 120  # seconds for each request
    options: dict[str, str] = field(default_factory=dict)  # from --provider-option
    gpu: int = 0  # taken modulo the number of visible GPUs
    in_process: bool = False  # no worker


@dataclass(frozen=True)
class Choice:
    """A name of the form `kind:variant@release`, taken apart."""

    name: str
    kind: str
    variant: str  # empty if there is none
    release: str | None  # a version, or the path of a local build
    settings: Settings
