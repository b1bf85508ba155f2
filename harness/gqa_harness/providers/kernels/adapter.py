"""The adapter: it solves a problem with calls of a `@kernel` function, and supplies what that does not do."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gqa_references import Bounded, Problem, Solution, engines
from gqa_references.problem import Array

from ... import oracle
from ...judge.outcome import Ran, Stopped
from ...operators.solved import parts_of
from ...worker.protocol import Request
from ...worker.runtimes.buffers import UNWRITTEN
from .arguments import Invocation
from .prepared import Prepared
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
        shapes = {"output": (*rows, problem.value_size), "lse": rows, **problem.gradient_shapes}
        parts = {name: Bounded.zeros(*shape) for name, shape in shapes.items()}
        missing = np.zeros(rows[0], bool)
        for sequences in prepared.groups():
            invocation = Invocation(prepared, sequences)
            if not (results := self._attempt(invocation)):
                missing[invocation.tokens] = True
                continue
            with np.errstate(invalid="ignore"):  # signalling NaNs
                for name in parts.keys() & results.keys():
                    invocation.collect(name, results[name], parts[name].expected)
            for name in invocation.pools:
                prepared.pools[name].cells[...] = prepared.paging.join(results[name].swapaxes(1, 2))
            if "batch_invariant" in self.declared and len(sequences) > 1:
                self._compare_alone(invocation, results["output"])
        if self.stopped and not self.answered:
            raise self.stopped
        if missing.any():
            for name, truth in parts_of(truth_of(problem, missing)).items():
                if name in problem.gradient_shapes:
                    parts[name].expected[...] += truth.expected
                else:
                    parts[name].expected[missing] = truth.expected[missing]
        new = prepared.new_key, prepared.new_value
        output, lse = parts.pop("output"), parts.pop("lse")
        return Solution(output=output, lse=lse, gradients=parts, new_key=new[0], new_value=new[1])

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
        """In the function's own layouts."""
        ran = self.call(invocation.request())
        self.damaged.update(ran.damaged)
        results = dict(ran.outputs)
        output = invocation.by_token(results["output"])
        if "out" in self.declared and (_bits(output) == UNWRITTEN[output.dtype.name]).any():
            self.damaged.add("left cells of out unwritten")
        for name in invocation.pools:
            # An operator may leave spare rows unspecified, but a kernel is told just where to write.
            changed = (_bits(results[name]) != _bits(invocation.arguments[name])).any(axis=(1, 3)).ravel()
            if len(stray := np.setdiff1d(np.flatnonzero(changed), invocation.arguments["slots"])):
                self.damaged.add(f"changed {name} outside its slots, first in slot {stray[0]}")
        return results

    def _compare_alone(self, batch: Invocation, output: Array) -> None:
        for entry in np.flatnonzero(batch.counts):
            one = Invocation(batch.prepared, batch.sequences[entry : entry + 1])
            alone, among = self._attempt(one), batch.by_token(output)[batch.entry == entry]
            if alone and (_bits(one.by_token(alone["output"])) != _bits(among)).any():
                self.damaged.add(
                    f"changed the output of sequence {batch.sequences[entry]} when that ran alone, "
                    "though it declares batch_invariant"
                )
                return


def truth_of(problem: Problem, tokens: Array) -> Solution:
    """The solution with a log-sum-exp, and with the gradients that some tokens alone give."""
    dout = None if problem.dout is None else problem.dout * tokens[:, None, None].astype(problem.dout.dtype)
    engine = engines.resolve(oracle.choose("auto", oracle.work_of(problem)))
    return engine.run(replace(copy.deepcopy(problem), lse=True, dout=dout))  # it writes to the pools


def _bits(tensor: Array) -> Array:
    return tensor.view(f"u{tensor.itemsize}")
