"""The constants of the error bound. docs/numerics.md derives them."""

import math
from dataclasses import dataclass

import ml_dtypes

from .step import Step

# Per visible key, as a share of the output: the drift of a float32 sum, or of weights that are all
# rounded the same way in float16's subnormal range.
DRIFT = 2.0**-25
# How much x * (1 / scale) and x / scale can differ in float32, unless the scale is a power of two.
RECIPROCAL = 2.0**-22
# A key that may hold another code moves its logit by more than a first-order sum of squares: this factor
# makes the estimate a true limit for two such codes in one key.
FLIPS = 1.5


@dataclass(frozen=True)
class Precision:
    relative: float  # allowed for one rounding
    tiny: float  # half of the smallest step that the type can take
    spread: float  # allowed for all the roundings of Q and K on their way to a logit

    @classmethod
    def of(cls, step: Step) -> "Precision":
        info = ml_dtypes.finfo(step.query.dtype)
        unit = float(info.eps) / 2
        # 16-bit kernels sum in float32, which costs nothing. Wider ones sum in their own type.
        relative = unit * (1.25 if info.bits == 16 else 16)
        # bfloat16 and float32 kernels may flush subnormals to zero.
        tiny = float(info.smallest_subnormal) / 2 if info.nexp < 8 else 2.0**-120
        stages = 1 + (step.rotary is not None) + (step.query_norm is not None)
        return cls(relative, tiny, relative * math.sqrt(stages))
