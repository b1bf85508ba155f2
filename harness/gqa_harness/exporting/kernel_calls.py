"""A step as the calls of a kernel, each with what it must return in the function's own layout."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gqa_references import Bounded, Solution, engines

from ..judge.expected import Expectations, Expected
from ..operators.solved import PARTS, expected_of, merging_bound
from ..providers.kernels.adapter import truth_of
from ..providers.kernels.arguments import Invocation
from ..providers.kernels.provider import KernelProvider
from ..trials.prepared_step import PreparedStep
from ..worker.protocol import Request


def calls_of(provider: KernelProvider, step: PreparedStep) -> Iterator[tuple[Request, Expectations]]:
    """Raises Stopped if the kernel cannot take the step."""
    # Each lowering has pools of its own, and both of these write to theirs.
    given, solved = (step.call.lower().problems[0] for _ in range(2))
    prepared = provider.adapter(step.task).prepare(given)
    solution = engines.resolve(step.reference).run(replace(solved, lse=True))
    for sequences in prepared.groups():
        invocation = Invocation(prepared, sequences)
        pools = {name: _pool(invocation, name) for name in invocation.pools}
        request, results = (
            invocation.request(),
            _results(invocation, solution, "empty_rows" in step.task.features),
        )
        if given.dout is not None:  # a sink's gradient is that of this call's tokens alone
            own = np.isin(np.arange(len(given.query)), invocation.tokens)
            gradients = (truth_of(given, own) if "dsink" in given.gradients else solution).gradients
            results |= {name: _gradient(invocation, request, name, x) for name, x in gradients.items()}
        yield request, results | pools


def _gradient(invocation: Invocation, request: Request, name: str, part: Bounded) -> Expected:
    dtype, shape = request.outputs[name]
    assert shape
    if name == "dsink":
        return expected_of(name, invocation.problem, part, dtype)
    index, rows = invocation.places(name)
    values, bound, noise = (x[rows] for x in part.arrays)
    if name == "dbias":  # with the kernel's columns of padding
        values, bound = (
            np.pad(x, ((0, 0), (0, 0), (0, shape[-1])))[..., : shape[-1]] for x in (values, bound)
        )
    address = tuple(axis for axis in index if not isinstance(axis, slice))
    order = np.lexsort(address[::-1])
    return Expected(
        role="gradient",
        axes=(*(("token", "head") if len(shape) == 3 else ("batch", "head", "token")), PARTS[name][1][-1]),
        dtype=dtype,
        shape=tuple(shape),
        address=tuple(axis[order] for axis in address),
        values=values[order],
        bound=bound[order],
        noise=noise[order],
    )


def _results(invocation: Invocation, solution: Solution, judges_empty_rows: bool) -> Expectations:
    assert solution.lse
    heads, declared = solution.lse.bound.shape[1], invocation.declared
    axes = ("token", "head") if "varlen" in declared else ("batch", "head", "token")
    judged = np.asarray(np.isfinite(solution.lse.bound).any(axis=1, keepdims=True) | judges_empty_rows)
    specified = invocation.laid_out(judged)[:, 0]

    def expected(part: Bounded, dtype: str) -> Expected:
        values, bound, noise = map(invocation.laid_out, part.arrays)
        if part is solution.lse:
            bound = merging_bound(values, bound) if "merge" in declared else bound
            return Expected.computed("lse", axes, dtype, values, bound, heads, specified, noise=noise)
        return Expected.computed(
            "output", (*axes, "channel"), dtype, values, bound, heads, specified, noise=noise
        )

    results = {"output": expected(solution.output, invocation.prepared.dtype.name)}
    return results | ({"lse": expected(solution.lse, "float32")} if "lse" in declared else {})


def _pool(invocation: Invocation, name: str) -> Expected:
    prepared, stores = invocation.prepared, invocation.slots >= 0
    stored = prepared.paging.cut(prepared.pools[name].cells, prepared.padding)
    address = np.divmod(invocation.arguments["slots"][stores], stored.shape[1])
    kept = np.ones(stored.shape[:2], bool)
    kept[address] = False
    new = (prepared.new_key if name == "k" else prepared.new_value) or Bounded.zeros(0, *stored.shape[2:])
    return Expected(
        role="cache",
        axes=("block", "head", "row", "channel"),
        dtype=stored.dtype.name,
        shape=stored.swapaxes(1, 2).shape,
        address=address,
        values=new.expected[invocation.tokens[stores]],
        bound=new.bound[invocation.tokens[stores]],
        stored=stored.swapaxes(1, 2),
        kept=kept,
    )
