"""The lengths of every step of a case, and the size of its cache."""

from dataclasses import dataclass

from .document import At
from .operators import PAGED
from .schema import MASK_SOURCES, Case, Step

SPARE_ROWS = 5  # of a static cache: poison for a kernel that reads too far


@dataclass(frozen=True)
class Lengths:
    step: Step
    before: tuple[int, ...]  # tokens ahead of this step's queries
    after: tuple[int, ...]
    rows: int  # query rows of a batch entry
    total: int


@dataclass(frozen=True)
class Plan:
    past: tuple[int, ...]
    steps: tuple[Lengths, ...]
    capacity: int  # rows of the first step's past; of the whole pool for PagedAttention
    columns: int  # of the block table

    @property
    def longest(self) -> int:
        return max(max(*step.after, step.total) for step in self.steps)


def plan(case: Case) -> Plan:
    past = case.past or (0,) * case.batch
    moves = _moves(case, past)
    _check_combination(case, moves)
    longest = max(max(*past, *after) for _, _, after, _ in moves)
    if case.op == PAGED:
        needed = max(1, -(-longest // case.cache.block_size))
        columns = case.cache.columns or needed + 1
        blocks = case.batch * columns + 1 if case.cache.blocks is None else case.cache.blocks
        steps = [Lengths(*move, max(move[2])) for move in moves]
        return Plan(past, tuple(steps), blocks * case.cache.block_size, columns)

    mode = case.cache.mode
    room = max(longest, *(max(before) + rows * step.append for step, before, _, rows in moves))
    default = {"static": room + SPARE_ROWS, "windowed": case.window or 1}.get(mode, max(past))
    capacity = held = case.cache.capacity or default
    if mode == "static" and capacity < longest and not case.expect:
        raise At(f"the case reaches {longest} tokens, which do not fit", "cache", "capacity")
    steps = []
    for step, before, after, rows in moves:
        total = held + rows if mode == "growing" and step.append else max(*after, rows)
        if case.graph.capture:  # a replay keeps the total of the step that was captured
            total = capacity if mode == "static" else longest
        total = total if step.total is None else step.total
        source = getattr(case.inputs.get("total_sequence_length"), "source", None)
        if source == "mask_max" and total != max(after) and not case.graph.capture:
            raise At(f"mask_max gives {max(after)}, where the step needs {total}", "inputs")
        held = max(held, total)
        steps.append(Lengths(step, before, after, rows, total))
    return Plan(past, tuple(steps), capacity, 0)


Move = tuple[Step, tuple[int, ...], tuple[int, ...], int]


def _moves(case: Case, past: tuple[int, ...]) -> list[Move]:
    moves, lengths = [], past
    for index, step in list(enumerate(case.steps)) * case.cycles:
        for _ in range(step.repeat):
            lengths = tuple(
                n - undone for n, undone in zip(lengths, step.undo or (0,) * case.batch, strict=True)
            )
            after = tuple(n + new * step.append for n, new in zip(lengths, step.new, strict=True))
            before = tuple(n - new for n, new in zip(after, step.new, strict=True))
            rows = max(step.new) if step.rows is None else step.rows
            if min(before) < 0:
                raise At("the step reaches back past the first token", "steps", index)
            if max(after) >= 2**31:
                raise At("the length does not fit in int32", "steps", index)
            padded = any(new != min(rows, n) for new, n in zip(step.new, after, strict=True))
            if padded and case.op != PAGED and not case.names("query_seqlens") and not case.expect:
                raise At(
                    "only a first prompt can be ragged, unless `inputs` names query_seqlens", "steps", index
                )
            moves.append((step, before, after, rows))
            lengths = past if case.cache.mode == "none" else after
    return moves


def _check_combination(case: Case, moves: list[Move]) -> None:
    """Refuse settings that would have no effect: the case would not test what it says."""
    cache = case.cache
    if case.op != PAGED and (cache.prefix or cache.unmapped):
        raise At("`prefix` and `unmapped` are for PagedAttention", "cache")
    if case.op == PAGED:
        if cache.mode in ("none", "windowed"):
            raise At("is for GroupQueryAttention", "cache", "mode")
        if any(step.rows is not None or step.total is not None or not step.append for step in case.steps):
            raise At("`rows`, `total` and `append` are for GroupQueryAttention", "steps")
        if cache.prefix * cache.block_size > min(min(before) for _, before, _, _ in moves):
            raise At("every sequence's past must cover the shared blocks", "cache", "prefix")
        if case.graph.producers:
            raise At("PagedAttention's caches are updated in place, so they cannot be inner tensors", "graph")
    elif cache.mode in ("none", "growing") and (cache.capacity or cache.shared):
        raise At("`capacity` and `shared` need `mode: static` or `mode: windowed`", "cache")
    elif cache.mode == "none" and (any(case.past or ()) or cache.dtype):
        raise At("with no cache there is no past, and nothing to quantise", "cache", "mode")
    elif case.graph.omit and len(moves) > 1 and any(step.append for step in case.steps):
        raise At("without its cache outputs a case can take only one step", "graph", "omit")
    if case.graph.producers and (cache.shared or cache.dtype or cache.mode == "none"):
        raise At("inner caches need a past that is neither shared nor quantised", "graph", "producers")
    if any(given and given.source in MASK_SOURCES for given in case.inputs.values()) and any(
        name in case.inputs and case.inputs[name] is None for name in MASK_SOURCES.values()
    ):
        raise At("a mask needs both seqlens_k and total_sequence_length", "inputs")
    if case.graph.capture:
        shapes = {sum(step.new) if case.op == PAGED else rows for step, _, _, rows in moves}
        if len(shapes) > 1 or not (case.op == PAGED or cache.shared):
            raise At("a replay needs a shared cache and steps of one shape", "graph", "capture")
