"""Whether the block ids, slots and lengths of a case stay within what the schema promises every provider."""

import numpy as np

from gqa_references.problem import Array

from ...cases.plan import Plan, PlannedStep
from ...cases.schema import Case


def _given(case: Case, at: PlannedStep, name: str) -> Array | None:
    """What the case spells out for an input in one step. A fill is a scalar."""
    for given in (at.step.inputs.get(name), case.inputs.get(name)):
        if given and (given.values is not None or given.fill is not None):
            return np.array(given.fill if given.values is None else given.values)
    return None


def out_of_range(case: Case, plan: Plan) -> bool:
    size = case.cache.block_size
    if any(not -1 <= block < plan.capacity // size for block in case.spelled_out("block_table")):
        return True
    if any(not -1 <= slot < plan.capacity for slot in case.spelled_out("slot_mapping")):
        return True
    for at in plan.steps:
        starts, table = _given(case, at, "cumulative_sequence_length"), _given(case, at, "block_table")
        new = np.array(at.step.new)
        if starts is not None and starts.shape == (case.batch + 1,):
            if starts[0] != 0 or starts[-1] != new.sum() or (np.diff(starts) < 0).any():
                return True
            new = np.diff(starts)
        past = _given(case, at, "past_seqlens")
        past = np.array(at.before) if past is None else past
        columns = table.shape[1] if table is not None and table.ndim == 2 else plan.columns
        if past.shape in ((), new.shape) and ((past < 0) | (past + new > columns * size)).any():
            return True
    return False


def sees_unmapped(case: Case, plan: Plan) -> bool:
    """Whether a key that some token may see lies under a block id of -1."""
    size = case.cache.block_size
    for at in plan.steps if -1 in case.spelled_out("block_table") else ():
        table = _given(case, at, "block_table")
        if table is None or (table.ndim and table.size % case.batch):
            continue
        rows = table.reshape(case.batch, -1) if table.ndim else np.full((case.batch, plan.columns), table)
        for row, before, after in zip(rows, at.before, at.after, strict=True):
            first = max(before - plan.window + 1, 0) if plan.window else 0
            if after > before and -1 in row[first // size : -(-after // size)]:
                return True
    return False
