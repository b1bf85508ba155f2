"""From a call of Kernel to its problem, which it states almost word for word."""

from dataclasses import replace
from typing import Any

import numpy as np

from gqa_references import Bounded, ContractError, Pool, Solution, codes
from gqa_references.engines.cache import Caching
from gqa_references.problem import GRADIENTS, Array, Lowering, Problem, Rotary
from gqa_references.solving import checked

from ...features import OPTIONS
from ...judge.expected import Expectations, Expected
from ...tensors.numbers import DTYPES
from ..base import Call, Output
from ..solved import expected_of
from .problem import KernelProblem

POOL_AXES = ("block", "row", "head", "channel")
OUTPUTS = {
    "output": Output("output", ("token", "head", "channel"), optional=False),
    "k": Output("cache", POOL_AXES, continues="key_cache", in_place=True, optional=False),
    "v": Output("cache", POOL_AXES, continues="value_cache", in_place=True, optional=False),
}


def lower(call: Call) -> Lowering[Expectations]:
    try:
        stated = checked(_problem(call))
    except (ValueError, KeyError) as error:
        raise ContractError(f"{error} is missing" if isinstance(error, KeyError) else str(error)) from None
    written = Caching().append(stated) if "codes" in call.attributes else None
    problem = _requantised(call, stated) if written else stated

    def expectations(solution: Solution) -> Expectations:
        new_key, new_value = written or (solution.new_key, solution.new_value)
        expected = {
            name: expected_of(name, problem, part, "float32" if name == "dsink" else call.dtype.name)
            for name, part in {"output": solution.output, **solution.gradients}.items()
        }
        expected["k"] = _pool(stated, stated.key_pool, new_key)
        return expected | ({"v": _pool(stated, stated.value_pool, new_value)} if stated.value_pool else {})

    return Lowering((problem,), expectations)


def gradients_of(call: Call) -> tuple[str, ...]:
    more = (name for name in GRADIENTS[3:] if call.attributes.get(name))
    return (*GRADIENTS[:3], *more) if "dout" in call.inputs else ()


def _requantised(call: Call, problem: Problem) -> Problem:
    """The problem on the codes of its pools, which hold the new rows already."""
    assert problem.value_pool
    dtype, stored, exact = DTYPES[call.attributes["codes"]], {}, {}
    for side, pool in ("k", problem.key_pool), ("v", problem.value_pool):
        scale = call.inputs[f"{side}_scale"]
        cells = codes.pack(
            codes.quantise(pool.cells, scale.repeat(pool.channels // scale.shape[3], 3), dtype), dtype
        )
        exact[side] = codes.dequantised(cells, scale)
        if dtype == codes.FLOAT4:  # kernels take two codes in a byte, the even channel in the low half
            cells = cells.view(np.uint8)[..., 0::2] | cells.view(np.uint8)[..., 1::2] << 4
        stored[side] = Pool(cells, scale)
    changes: dict[str, Any] = {"new_key": None, "new_value": None, "slots": None, "codes": stored}
    return replace(problem, key_pool=exact["k"], value_pool=exact["v"], **changes)


def _problem(call: Call) -> KernelProblem:
    inputs, attribute = call.inputs, call.attributes.get
    query, latent, causal = inputs["query"], bool(attribute("latent")), attribute("causal") != 0
    options: dict[str, Any] = {name: inputs.get(name, attribute(name)) for name, _, _ in OPTIONS.values()}
    options |= {"window_right": None} if causal else {}
    for name in ("mask", "bias") if attribute("broadcast") else ():
        options |= _broadcast(name, inputs[name], call) if name in inputs else {}
    for name, mask_of in ("tree_mask", _mask_of_trees), ("key_indices", _mask_of_indices):
        options |= {"mask": mask_of(call), "mask_from": name} if name in inputs else {}
    scales = {} if "codes" in call.attributes else inputs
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
        key_pool=Pool(inputs["key_cache"].copy(), scales.get("k_scale")),
        value_pool=None if latent else Pool(inputs["value_cache"].copy(), scales.get("v_scale")),
        latent_size=call.attributes["value_size"] * latent,
        key_lengths=inputs["key_lengths"],
        block_table=inputs["block_table"],
        query_offsets=np.zeros_like(inputs["key_lengths"]) if attribute("top_left") else None,
        causal=causal,
        key_indices=inputs.get("key_indices"),
        replanned=bool(attribute("replanned")),
        dout=inputs.get("dout"),
        gradients=gradients_of(call),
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


def _broadcast(name: str, table: Array, call: Call) -> dict[str, Array]:
    """The part of a mask or a bias that is the same along the stated axes, and each token's row of it."""
    batch, axes = len(call.inputs["key_lengths"]), call.attributes["broadcast"]
    table = table.reshape(batch, -1, *table.shape[1:])
    part = table[tuple(slice(1 if axes in (axis, "all") else None) for axis in ("batch", "queries", "heads"))]
    rows = np.arange(len(part) * part.shape[1]).reshape(part.shape[:2])
    return {
        name: part.reshape(rows.size, *part.shape[2:]),
        f"{name}_rows": np.broadcast_to(rows, table.shape[:2]).ravel(),
    }


def _mask_of_indices(call: Call) -> Array:
    indices = call.inputs["key_indices"][:, None]
    mask = np.zeros((len(indices), 1, call.inputs["key_lengths"].max() + 1), bool)
    np.put_along_axis(mask, indices, True, axis=2)
    return mask[..., :-1]  # where -1 went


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
