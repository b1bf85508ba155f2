"""Choosing cases by an expression of markers, as pytest's `-m` does."""

import functools
import re
from collections.abc import Callable, Sequence

from _pytest.mark.expression import Expression


@functools.cache
def by_markers(text: str) -> Callable[[Sequence[str]], bool]:
    """Whether it selects a case with some markers. The long tier is selected only by its name."""
    try:
        expression = Expression.compile(text) if text else None
    except Exception as error:  # its type differs between pytest's releases
        raise ValueError(f"{text!r} is no expression of markers: {error}") from None

    @functools.cache
    def selects(markers: Sequence[str]) -> bool:
        if "long" in markers and "long" not in re.findall(r"[\w-]+", text):
            return False
        return not expression or expression.evaluate(lambda name, /, **_: name in markers)

    return selects
