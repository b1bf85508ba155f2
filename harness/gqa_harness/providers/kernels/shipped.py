"""The kernel libraries that have a provider's name."""

from dataclasses import dataclass

from ..gaps import Gap

ARRAYS = ("numpy", "ml_dtypes")  # what a worker needs for a kernel on NumPy arrays


@dataclass(frozen=True)
class Library:
    function: str  # MODULE:FUNCTION, under worker/runtimes/libraries/
    remedy: str
    # These are fields of `Hosted`.
    package: str | None = None
    companions: tuple[str, ...] = ()
    oldest: str = "0"
    gaps: tuple[Gap, ...] = ()


LIBRARIES = {
    "torch-sdpa": Library("sdpa:sdpa", "Install it with: pip install torch"),
    "torch-flex": Library("flex:flex", "Install it with: pip install torch"),
    "jax": Library("jax:attention", "Install it with: pip install jax", "jax", oldest="0.8"),
    "mlx": Library(
        "mlx:attention",
        "Install it with: pip install 'mlx[cpu]'",
        "mlx",
        ("mlx[cpu]", *ARRAYS),
        oldest="0.29.4",
        gaps=(Gap({"window"}, "(?s)incompatible function arguments.*window_size", "<0.32.5"),),
    ),
    "ggml": Library(
        "ggml:attention",
        "Install llama.cpp from conda-forge, or build it with shared libraries, "
        "and set GQA_HARNESS_GGML to the folder that holds libggml-cpu.",
    ),
}
