"""The part of a problem's work that the harness does, since the kernel does not declare it."""

from dataclasses import replace

import numpy as np

from gqa_references import Problem
from gqa_references.engines.cache import Caching
from gqa_references.problem import Array

from ...operators.kernel.problem import KernelProblem
from .paging import Paging
from .scope import Declared, handles_cells


class Prepared:
    """A problem once the harness has done what the function does not declare. Its pools hold the new rows."""

    def __init__(
        self, problem: Problem, declared: Declared, block_size: int | None, padding: float | None
    ) -> None:
        self.problem, self.declared, self.padding = problem, declared, padding
        self.layout = "packed" if "strided" in declared else "contiguous"
        self.own = own = (
            problem
            if isinstance(problem, KernelProblem)
            else KernelProblem(**vars(problem), layout=self.layout)
        )
        can_expand = "broadcast" in declared and declared.isdisjoint(("paged", "packed_keys"))
        self.layout = "contiguous" if own.layout == "expanded" and not can_expand else own.layout
        self.dtype = problem.activation_type or problem.query.dtype
        self.pools = own.codes or {"k": problem.key_pool, "v": problem.value_pool or problem.key_pool}
        dense = problem.block_table.shape[1] == 1 and (problem.block_table >= 0).all()
        self.paging = Paging(len(problem.key_pool.cells), problem.block_size, block_size if dense else None)
        self.writes = problem.slots is not None and len(problem.slots) > 0
        self.old = {name: pool.cells.copy() for name, pool in self.pools.items() if "append" in declared}
        caching = Caching()
        self.new_key, self.new_value = caching.append(problem)
        mine = replace(problem, rotary=None) if "rotary" in declared else problem
        self.query = caching.prepared_query(mine)
        if "append" in declared:
            keys = problem.new_key if self.writes else None
            if keys is None:  # the function gets rows all the same, with slots of -1
                keys = np.ones((len(self.query), problem.kv_heads, self.query.shape[2]))
            self.keys = caching.prepared_query(replace(mine, query=keys, query_norm=problem.key_norm))
            values = problem.new_value if self.writes else None
            self.values = self.keys[..., : problem.value_size] if values is None else values
            if values is None and problem.value_pool:
                self.values = np.ones((*keys.shape[:2], problem.value_size))

    @property
    def supplied(self) -> set[str]:
        problem, declared = self.problem, self.declared
        work = {
            "cache writes": problem.new_key is not None and "append" not in declared,
            "batching": np.count_nonzero(problem.query_lengths) > 1 and not self.batches,
            "norm": problem.query_norm is not None,
            "quantisation": problem.key_pool.scale is not None and not handles_cells(declared),
            "rotary": problem.rotary is not None and "rotary" not in declared,
        }
        return {name for name, done in work.items() if done}

    @property
    def batches(self) -> bool:
        return not self.declared.isdisjoint(("batch", "varlen"))

    def groups(self) -> list[Array]:
        """The sequences of each call. Only `varlen` gets those that have no queries."""
        active = np.flatnonzero(self.problem.query_lengths)
        if not len(active) or not self.batches:
            return list(active[:, None])
        return [np.arange(len(self.problem.key_lengths)) if "varlen" in self.declared else active]
