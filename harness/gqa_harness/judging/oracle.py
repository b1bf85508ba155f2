"""Which reference a case gets, and under which conventions."""

import functools

from gqa_references import Conventions, EngineUnavailable, engines

from ..cases.catalogue import Entry

REFERENCES = ("auto", "numpy", "torch", "cuda")
LARGE = 2e9  # multiplications in Q times K, from which a faster reference repays its start
SMALL = 1e8  # up to which little is lost if the reference is worked out for a step that does not run


def conventions_of(traits: frozenset[str]) -> Conventions:
    return Conventions("fresh_prompt" in traits, "prompt_base_position" in traits)


def work(entry: Entry) -> int:
    heads, window = entry.case.heads, entry.case.window or entry.plan.longest
    pairs = (
        new * min(keys, window + new)
        for at in entry.plan.steps
        for new, keys in zip(at.step.new, at.after, strict=True)
    )
    return sum(pairs) * heads.query * heads.size


def choose(reference: str, entry: Entry) -> str:
    if reference != "auto":
        return reference
    return _fastest() if work(entry) > LARGE else "numpy"


@functools.cache
def _fastest() -> str:
    for name in ("cuda", "torch"):
        try:
            engines.resolve(name)
        except EngineUnavailable:
            continue
        return name
    return "numpy"
