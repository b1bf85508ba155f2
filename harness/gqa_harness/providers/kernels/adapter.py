"""The adapter: it solves a problem with calls of a `@kernel` function, and supplies what that does not do."""

from collections.abc import Callable

import numpy as np

from gqa_references import Bounded, Problem, Solution
from gqa_references.problem import Array

from ...judge.outcome import Ran, Stopped
from ...worker.protocol import Request
from ...worker.runtimes.buffers import UNWRITTEN
from .arguments import Invocation, Prepared
from .scope import Declared, unfit


class Adapter:
    """It has an engine's interface, so any operator's lowering can be run on it."""

    def __init__(self, declared: Declared, block_size: int | None, call: Callable[[Request], Ran]) -> None:
        self.declared, self.block_size, self.call = declared, block_size, call
        self.supplied: set[str] = set()  # the work that the harness has done for the kernel
        self.damaged: set[str] = set()
        self.layout = "contiguous"

    def prepare(self, problem: Problem) -> Prepared:
        if reason := unfit(problem, self.declared):
            raise Stopped("unsupported", reason)
        return Prepared(problem, self.declared, self.block_size)

    def run(self, problem: Problem) -> Solution:
        prepared, rows = self.prepare(problem), problem.query.shape[:2]
        self.supplied, self.layout = self.supplied | prepared.supplied, prepared.layout
        output, lse = Bounded.zeros(*rows, problem.value_size), Bounded.zeros(*rows)
        for sequences in prepared.groups():
            invocation = Invocation(prepared, sequences)
            results = self._results(invocation)
            with np.errstate(invalid="ignore"):  # signalling NaNs
                output.expected[invocation.tokens] = results["output"]
                lse.expected[invocation.tokens] = results.get("lse", 0)
            for name in invocation.pools:
                prepared.pools[name].cells[...] = prepared.paging.join(results[name].swapaxes(1, 2))
            if "batch_invariant" in self.declared and len(sequences) > 1:
                self._compare_alone(invocation, results["output"])
        return Solution(output=output, lse=lse, new_key=prepared.new_key, new_value=prepared.new_value)

    def _results(self, invocation: Invocation) -> dict[str, Array]:
        """The output and the log-sum-exp by token, and the pools."""
        ran = self.call(invocation.request())
        self.damaged.update(ran.damaged)
        results = {
            name: invocation.by_token(x) for name, x in ran.outputs.items() if name in ("output", "lse")
        }
        if (
            "out" in self.declared
            and (_bits(results["output"]) == UNWRITTEN[results["output"].dtype.name]).any()
        ):
            self.damaged.add("left cells of out unwritten")
        for name in invocation.pools:
            results[name] = ran.outputs[name]
            # An operator may leave spare rows unspecified, but a kernel is told just where to write.
            changed = (_bits(results[name]) != _bits(invocation.arguments[name])).any(axis=(1, 3)).ravel()
            if len(stray := np.setdiff1d(np.flatnonzero(changed), invocation.arguments["slots"])):
                self.damaged.add(f"changed {name} outside its slots, first in slot {stray[0]}")
        return results

    def _compare_alone(self, batch: Invocation, output: Array) -> None:
        for entry in np.flatnonzero(batch.counts):
            alone = self._results(Invocation(batch.prepared, batch.sequences[entry : entry + 1]))
            if (_bits(alone["output"]) != _bits(output[batch.entry == entry])).any():
                self.damaged.add(
                    f"changed the output of sequence {batch.sequences[entry]} when that ran alone, "
                    "though it declares batch_invariant"
                )
                return


def _bits(tensor: Array) -> Array:
    return tensor.view(f"u{tensor.itemsize}")
