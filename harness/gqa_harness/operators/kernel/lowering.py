"""From a call of Kernel to its problem, which it states almost word for word."""

from dataclasses import replace
from typing import Any

import numpy as np

from gqa_references import Bounded, ContractError, Pool, Solution, codes
from gqa_references.problem import Array, Lowering, Problem, Rotary
from gqa_references.solving import checked

from ...features import OPTIONS
from ...judge.expected import Expectations, Expected
from ..base import Call, Output
from .problem import KernelProblem

POOL_AXES = ("block", "row", "head", "channel")
OUTPUTS = {
    "output": Output("output", ("token", "head", "channel"), optional=False),
    "k": Output("cache", POOL_AXES, continues="key_cache", in_place=True, optional=False),
    "v": Output("cache", POOL_AXES, continues="value_cache", in_place=True, optional=False),
}


def lower(call: Call) -> Lowering[Expectations]:
    try:
        problem = checked(_problem(call))
    except (ValueError, KeyError) as error:
        raise ContractError(f"{error} is missing" if isinstance(error, KeyError) else str(error)) from None

    def expectations(solution: Solution) -> Expectations:
        output, axes, heads = solution.output, OUTPUTS["output"].axes, problem.query.shape[1]
        expected = {
            "output": Expected.computed(
                "output",
                axes,
                call.dtype.name,
                output.expected,
                output.bound,
                heads,
                True,
                problem.query_starts,
                output.noise,
            ),
            "k": _pool(problem, problem.key_pool, solution.new_key),
        }
        if problem.value_pool:
            expected["v"] = _pool(problem, problem.value_pool, solution.new_value)
        return expected

    return Lowering((problem,), expectations)


def _problem(call: Call) -> KernelProblem:
    inputs, attribute = call.inputs, call.attributes.get
    query, latent, causal = inputs["query"], bool(attribute("latent")), attribute("causal") != 0
    options: dict[str, Any] = {name: inputs.get(name, attribute(name)) for name, _, _ in OPTIONS.values()}
    options |= {"window_right": None} if causal else {}
    options |= {"mask": _mask_of_trees(call)} if "tree_mask" in inputs else {}
    options["softcap"] = options["softcap"] or None
    if attribute("do_rotary") == 1:
        tables = inputs["cos_cache"], inputs["sin_cache"], inputs["positions"]
        options["rotary"] = Rotary(
            *tables, attribute("rotary_interleaved") == 1, attribute("rotary_offset", 0)
        )
    problem = KernelProblem(
        **options,
        query=query,
        query_starts=inputs["query_starts"],
        key_pool=Pool(inputs["key_cache"].copy(), inputs.get("k_scale")),
        value_pool=None if latent else Pool(inputs["value_cache"].copy(), inputs.get("v_scale")),
        latent_size=call.attributes["value_size"] * latent,
        key_lengths=inputs["key_lengths"],
        block_table=inputs["block_table"],
        query_offsets=np.zeros_like(inputs["key_lengths"]) if attribute("top_left") else None,
        causal=causal,
        tree="tree_mask" in inputs,
        scale=attribute("scale", query.shape[-1] ** -0.5),
        new_key=inputs["key"],
        new_value=None if latent else inputs["value"],
        slots=inputs["slots"],
        layout=attribute("layout", "contiguous"),
    )
    if (scale := inputs.get("q_scale")) is None:
        return problem
    numbers = codes.quantise(query, scale[:, None], codes.FLOAT8) * scale[:, None]
    return replace(problem, query=numbers, query_scale=scale, activation_type=query.dtype)


def _mask_of_trees(call: Call) -> Array:
    starts, lengths = call.inputs["query_starts"], call.inputs["key_lengths"]
    mask = np.ones((starts[-1], 1, lengths.max()), bool)
    for tree, start, new, keys in zip(
        call.inputs["tree_mask"], starts, np.diff(starts), lengths, strict=False
    ):
        mask[start : start + new, 0, keys - new : keys] = tree[:new, :new]
    return mask


def _pool(problem: Problem, pool: Pool, new: Bounded | None) -> Expected:
    assert new is not None and problem.slots is not None  # noqa: PT018
    stored = problem.slots >= 0
    address = np.divmod(problem.slots[stored], problem.block_size)
    kept = np.ones(pool.cells.shape[:2], bool)
    kept[address] = False
    return Expected(
        role="cache",
        axes=POOL_AXES,
        dtype=pool.cells.dtype.name,
        shape=pool.cells.shape,
        address=address,
        values=new.expected[stored],
        bound=new.bound[stored],
        stored=pool.cells,
        kept=kept,
    )
