"""The adapter: it solves a problem with calls of a `@kernel` function, and supplies what that does not do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gqa_references import Bounded, Problem, Solution
from gqa_references.engines.cache import Caching
from gqa_references.problem import Array

from ...judge.outcome import Stopped
from .arguments import arguments, undeclared


class Adapter:
    """It has an engine's interface, so any operator's lowering can be run on it."""

    def __init__(self, declared: frozenset[str], call: Callable[[dict[str, Any]], Array]) -> None:
        self.declared, self.call = declared, call
        self.supplied: set[str] = set()  # the work that the harness has done for the kernel

    def run(self, problem: Problem) -> Solution:
        if lacking := undeclared(problem, self.declared):
            raise Stopped("unsupported", f"the kernel does not declare {lacking}")
        if (problem.query_lengths > problem.key_lengths).any():
            raise Stopped("unsupported", "a kernel is promised that the new tokens are among the keys")
        caching = Caching()
        new_key, new_value = caching.append(problem)
        query = caching.prepared_query(problem)
        active = np.flatnonzero(problem.query_lengths)
        batches = "batch" in self.declared
        supplied = {
            "cache writes": problem.new_key is not None,
            "batching": len(active) > 1 and not batches,
            "norm": problem.query_norm is not None,
            "quantisation": problem.key_pool.scale is not None,
            "rotary": problem.rotary is not None,
        }
        self.supplied |= {work for work, done in supplied.items() if done}

        output = Bounded.zeros(*query.shape[:2], problem.value_size)
        for sequences in [active] if batches and len(active) else active[:, None]:
            returned = self.call(arguments(problem, query, sequences, self.declared))
            for entry, sequence in enumerate(sequences):
                start, end = problem.query_starts[sequence : sequence + 2]
                output.expected[start:end] = returned[entry, :, : end - start].swapaxes(0, 1)
        return Solution(output=output, new_key=new_key, new_value=new_value)
