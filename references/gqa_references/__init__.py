"""Float64 references, with error bounds, for GroupQueryAttention and PagedAttention.

The names in `__all__` are the public interface. The modules behind them may change.
"""

from .engines import EngineUnavailable
from .gqa import Conventions, group_query_attention
from .paged import paged_attention
from .result import Cache, Result, Values
from .rules import ContractError

__all__ = [
    "Cache",
    "ContractError",
    "Conventions",
    "EngineUnavailable",
    "Result",
    "Values",
    "group_query_attention",
    "paged_attention",
]
