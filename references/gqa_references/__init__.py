"""Float64 references for attention, with error bounds: any `Problem`, and two operators as front ends.

The names in `__all__` are the public interface. The modules behind them may change.
"""

from .engines import EngineUnavailable
from .gqa import Conventions, group_query_attention
from .paged import paged_attention
from .problem import Bounded, Norm, Pool, Problem, Rotary, Solution
from .result import Cache, Result, Values
from .rules import ContractError
from .solving import solve

__all__ = [
    "Bounded",
    "Cache",
    "ContractError",
    "Conventions",
    "EngineUnavailable",
    "Norm",
    "Pool",
    "Problem",
    "Result",
    "Rotary",
    "Solution",
    "Values",
    "group_query_attention",
    "paged_attention",
    "solve",
]
