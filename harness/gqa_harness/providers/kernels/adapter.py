"""The adapter: it solves a problem with calls of a `@kernel` function, and supplies what that does not do."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gqa_references import Bounded, Problem, Solution, engines
from gqa_references.problem import Array

from ... import oracle
from ...judge.outcome import Ran, Stopped
from ...worker.protocol import Request
from ...worker.runtimes.buffers import UNWRITTEN
from .arguments import Invocation, Prepared
from .scope import Declared, unfit


class Adapter:
    """It has an engine's interface, so any operator's lowering can be run on it."""

    def __init__(
        self,
        declared: Declared,
        block_size: int | None,
        padding: float | None,
        call: Callable[[Request], Ran],
    ) -> None:
        self.declared, self.block_size, self.call = declared, block_size, call
        self.padding = padding  # NaN or infinity, if the case puts that where nothing may be read
        self.supplied: set[str] = set()  # the work that the harness has done for the kernel
        self.damaged: set[str] = set()
        self.layout = "contiguous"
        self.answered = False  # some call gave results
        self.stopped: Stopped | None = None  # why another did not

    def prepare(self, problem: Problem) -> Prepared:
        if reason := unfit(problem, self.declared):
            raise Stopped("unsupported", reason)
        return Prepared(problem, self.declared, self.block_size, self.padding)

    def run(self, problem: Problem) -> Solution:
        """A call that stops must not hide a wrong one, so the reference stands in for it."""
        prepared, rows = self.prepare(problem), problem.query.shape[:2]
        self.supplied, self.layout = self.supplied | prepared.supplied, prepared.layout
        output, lse = Bounded.zeros(*rows, problem.value_size), Bounded.zeros(*rows)
        missing = np.zeros(rows[0], bool)
        for sequences in prepared.groups():
            invocation = Invocation(prepared, sequences)
            if not (results := self._attempt(invocation)):
                missing[invocation.tokens] = True
                continue
            with np.errstate(invalid="ignore"):  # signalling NaNs
                output.expected[invocation.tokens] = results["output"]
                lse.expected[invocation.tokens] = results.get("lse", 0)
            for name in invocation.pools:
                prepared.pools[name].cells[...] = prepared.paging.join(results[name].swapaxes(1, 2))
            if "batch_invariant" in self.declared and len(sequences) > 1:
                self._compare_alone(invocation, results["output"])
        if self.stopped and not self.answered:
            raise self.stopped
        if missing.any():
            engine = engines.resolve(oracle.choose("auto", oracle.work_of(problem)))
            truth = engine.run(replace(copy.deepcopy(problem), lse=True))  # it writes to the pools
            assert truth.lse
            output.expected[missing], lse.expected[missing] = (
                truth.output.expected[missing],
                truth.lse.expected[missing],
            )
        return Solution(output=output, lse=lse, new_key=prepared.new_key, new_value=prepared.new_value)

    def _attempt(self, invocation: Invocation) -> dict[str, Array] | None:
        """After a call that is declined the others are still made, and after one that fails they are not."""
        if self.stopped and self.stopped.verdict != "unsupported":
            return None
        try:
            results = self._results(invocation)
        except Stopped as stopped:
            self.stopped = stopped
            return None
        self.answered = True
        return results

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
            alone = self._attempt(Invocation(batch.prepared, batch.sequences[entry : entry + 1]))
            if alone and (_bits(alone["output"]) != _bits(output[batch.entry == entry])).any():
                self.damaged.add(
                    f"changed the output of sequence {batch.sequences[entry]} when that ran alone, "
                    "though it declares batch_invariant"
                )
                return


def _bits(tensor: Array) -> Array:
    return tensor.view(f"u{tensor.itemsize}")
