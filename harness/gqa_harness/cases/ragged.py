"""`ragged`: one step of a batch of any size, without a list of its lengths."""

from typing import Annotated, Literal

from pydantic import Field

from .choosing import choose
from .document import Closed, Lined, Mistake, validate
from .schema import Count, Listed, Size

MAX_BATCH = 65_536
SHORT = 40  # the most tokens of the sequences between the first and the last


class Ragged(Closed):
    """Of a list, each case takes one value, chosen by its id."""

    batch: Annotated[tuple[Annotated[Size, Field(le=MAX_BATCH)], ...], Listed, Field(min_length=1)] = (1,)
    past: Annotated[tuple[Count, ...], Listed, Field(min_length=1)] = (0,)
    new: Annotated[tuple[Size, ...], Listed, Field(min_length=1)] = (1,)
    even: Annotated[tuple[Literal["past", "new"], ...], Listed] = ()  # the same in every sequence


def read(case: Lined) -> Ragged:
    if not isinstance(case["ragged"], Lined):
        raise Mistake(case.lines["ragged"], "write ragged like {batch: 9, past: 600, new: 1}")
    return validate(Ragged, case["ragged"])


def written_out(case: Lined) -> Lined:
    """The case with `past` and `steps` in place of `ragged`."""
    if "ragged" not in case:
        return case
    line, given = case.lines["ragged"], read(case)
    step = case.get("steps", Lined(line))
    if "past" in case or not isinstance(step, Lined) or "new" in step:
        raise Mistake(line, "ragged gives `past` and the step's `new`, so the case cannot list them too")
    name = str(case["id"])
    batch = choose(f"batch {name}", given.batch)
    past = _lengths(f"past {name}", choose(f"past {name}", given.past), batch)
    new = _lengths(f"new {name}", choose(f"new {name}", given.new), batch)
    past = past[-1:] * batch if "past" in given.even else past
    new = new[-1:] * batch if "new" in given.even else new
    if step.get("append") is False:  # the queries are then the last tokens of the past
        past = [held + count for held, count in zip(past, new, strict=True)]
    step, case = step.without(), case.without("ragged")
    step.put("new", new, line)
    case.put("steps", [step], line)
    case.put("past", past, line)
    return case


def _lengths(name: str, longest: int, batch: int) -> list[int]:
    """The last is the longest, so that a fault which needs both a late sequence and a long one shows."""
    if longest == 0:
        return [0] * batch
    short = range(1, min(longest, SHORT) + 1)
    lengths = [choose(f"{index} {name}", short) for index in range(batch)]
    lengths[0] = max(lengths[0], longest // 7)
    lengths[-1] = longest
    return lengths
