"""A case that has been checked against its operator, and what follows from it."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cases.document import At, Mistake, nearest
from ..cases.plan import Plan
from ..cases.schema import Case
from ..cases.usage import common_features
from ..errors import UserError
from ..operators import OPERATORS
from ..operators.base import OWN_SETTINGS, Operator
from ..tensors.base import StepInputs
from ..tensors.numbers import DTYPES

MEMORY_LIMIT_GIB = 12.0
OF_KERNELS = ("e5m2", "float4", "per_sequence", "per_token", "per_block")


@dataclass(frozen=True)
class Entry:
    case: Case
    path: Path
    line: int
    fitted: tuple[str, ...] = ()  # in a covering array: the features that it is there for

    @classmethod
    def of(cls, case: Case, path: Path = Path("case.yaml"), line: int = 1) -> "Entry":
        """Raises At if the case does not fit its operator, or its settings contradict each other."""
        operator = next((each for name, each in OPERATORS.items() if name.lower() == case.op.lower()), None)
        if operator is None:
            raise At(f"{case.op!r} is unknown; {nearest(case.op, OPERATORS)}", "op")
        if case.op != operator.name:
            case = case.model_copy(update={"op": operator.name})
        _check_settings(case, operator)
        _check_attributes(case, operator)
        _check_tensors(case, operator)
        entry = cls(case, path, line)
        entry.plan  # noqa: B018 (planning finds contradictions)
        return entry

    def __getstate__(self) -> dict[str, Any]:
        """For the index: all that choosing cases takes. Only a case that is run needs its plan again."""
        known = {name: getattr(self, name) for name in ("features", "needs", "work", "footprint")}
        return {name: value for name, value in (vars(self) | known).items() if name != "plan"}

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.case.op]

    @property
    def markers(self) -> tuple[str, ...]:
        return self.operator.marker, *self.case.tags

    @functools.cached_property
    def plan(self) -> Plan:
        return self.operator.plan(self.case)

    @functools.cached_property
    def needs(self) -> tuple[str, ...]:
        """The traits without which the case says nothing about a provider."""
        return *self.case.needs, *self.operator.needs(self.case, self.plan)

    @property
    def head_size(self) -> int | tuple[int, int]:
        """With the width of V, if that is another."""
        size, value = self.case.heads.size, self.case.attributes.get("v_head_size") or self.case.heads.value
        return (size, int(value)) if value and value != size else size

    @functools.cached_property
    def features(self) -> frozenset[str]:
        used = common_features(self.case, self.plan) | self.operator.features(self.case, self.plan)
        return frozenset(name for name, on in used.items() if on) | {self.operator.marker}

    @functools.cached_property
    def work(self) -> int:
        """The multiplications in Q times K, over all steps."""
        heads, window = self.case.heads, self.plan.window or self.plan.longest
        pairs = (
            new * min(keys, window + new)
            for at in self.plan.steps
            for new, keys in zip(at.step.new, at.after, strict=True)
        )
        return sum(pairs) * heads.query * heads.size

    @functools.cached_property
    def footprint(self) -> int:
        """Bytes of the largest step's inputs and float64 results, worked out before anything is allocated."""
        return self._footprint(self.features)

    @property
    def cost(self) -> float:
        """About the microseconds that the case takes on one core."""
        return (8000 + 1000 * self.case.batch * self.case.heads.kv) * self.case.step_count + self.work / 1200

    @property
    def need(self) -> int:
        """The most bytes that a plain implementation holds: also all scores, and K and V for every head."""
        heads, rows = self.case.heads, max(at.rows for at in self.plan.steps)
        return self.footprint + 4 * self.case.batch * heads.query * self.plan.longest * (
            rows + 2 * heads.size
        )

    def _footprint(self, features: frozenset[str]) -> int:
        case, plan, heads = self.case, self.plan, self.case.heads
        size = max(heads.size, heads.value or 0)
        cache_cell = DTYPES[case.cache.dtype or case.dtype].itemsize
        caches = 2 * self.operator.cache_rows(case, plan) * heads.kv * size * cache_cell
        per_key = 20 * ("output_qk" in features) + 5 * len(features & {"mask", "tree_mask", "key_indices"})
        per_key += 5 * DTYPES[case.dtype].itemsize // 2 * ("bias" in features)
        per_key += 32 * ("dbias" in features)
        # Gradients of the keys, or a cache that is dequantised as a whole
        wide = not features.isdisjoint(("backward", "sequence_scales", "token_scales", "block_scales"))
        caches += 48 * self.operator.cache_rows(case, plan) * heads.kv * size * wide
        per_token = 20 * (heads.query + 2 * heads.kv) * size + heads.query * plan.longest * per_key
        tables = (
            12
            * plan.longest
            * (heads.rotary or heads.size)
            * ("rotary" in features or case.names("cos_cache"))
        )
        overrides = [*case.inputs.values(), *(given for step in case.steps for given in step.inputs.values())]
        spelled = sum(4 * math.prod(n or 1 for n in given.shape or ()) for given in overrides if given)
        tokens = self.operator.query_rows(case, plan)
        weights = 12 * ((heads.query + 2 * heads.kv) * size) ** 2 * case.graph.projections
        return caches + weights + tokens * per_token + 8 * case.batch * plan.columns + tables + spelled

    def gib(self, limit_gib: float) -> float:
        """The footprint, or a part of it beyond the limit: finding the features takes memory too."""
        least = self._footprint(frozenset({"mask"} if self.case.names("attn_mask") else ())) / 2**30
        return least if least > limit_gib else self.footprint / 2**30

    def check_size(self, limit_gib: float) -> None:
        if (gib := self.gib(limit_gib)) > limit_gib:
            raise self.mistake(
                f"one step needs {gib:,.1f} GiB of tensors, and the limit is {limit_gib:g} GiB; "
                "--memory-limit raises it"
            )

    def step_inputs(self, seed: int) -> StepInputs:
        return self.operator.step_inputs(self.case, self.plan, seed, self.operator.inputs)

    def mistake(self, cause: str) -> UserError:
        return Mistake(self.line, f"{self.case.id}: {cause}").in_file(self.path)


def _check_settings(case: Case, operator: Operator) -> None:
    for key, words in ("dtype", [case.cache.dtype]), ("scales", case.cache.scales):
        if (word := next((word for word in words if word in OF_KERNELS), None)) and not operator.kernels_only:
            raise At(f"only `op: Kernel` has {word}", "cache", key)
    if case.dtype not in operator.dtypes:
        raise At(f"{case.op} takes only {', '.join(operator.dtypes)}", "dtype")
    for setting in OWN_SETTINGS:
        section, key = setting.split(".")
        if setting in operator.own_settings or section == "inputs":
            continue
        given = getattr(case, section)
        if getattr(given, key) != type(given).model_fields[key].default:
            raise At(f"{case.op} has no such setting", section, key)


def _check_attributes(case: Case, operator: Operator) -> None:
    for name, value in case.attributes.items():
        if name not in operator.attributes:
            raise At(
                f"{case.op} has no such attribute; {nearest(name, operator.attributes)}", "attributes", name
            )
        kind = operator.attributes[name]
        whole = isinstance(value, int | float) and abs(value) < 2**63 and value == int(value)
        fits = whole if kind is int else isinstance(value, kind) or (kind is float and whole)
        if value is not None and not fits:
            wanted = {int: "a whole number", float: "a number", str: "text"}[kind]
            raise At(f"must be {wanted}, not {value!r}", "attributes", name)


def _check_tensors(case: Case, operator: Operator) -> None:
    named = [(("inputs", name), name, given) for name, given in case.inputs.items()]
    in_steps = [
        (("steps", index, "inputs", name), name, given)
        for index, step in enumerate(case.steps)
        for name, given in step.inputs.items()
    ]
    for place, name, given in [*named, *in_steps]:
        if name not in operator.inputs:
            raise At(f"{case.op} has no such input; {nearest(name, operator.inputs)}", *place)
        source = given.source if given else "feed"
        if source not in ("feed", "initializer", "computed") and operator.own_sources.get(source) != name:
            owner = operator.own_sources.get(source, "another operator")
            raise At(f"{source} is for {owner}", *place, "source")
        if given and given.dtype and "inputs.dtype" not in operator.own_settings:
            raise At(f"the inputs of {case.op} have fixed types", *place, "dtype")
        if source != "feed" and place[0] == "steps":
            raise At("a source holds for the whole case, not for one step", *place)
    for place, name, given in [*named, *in_steps] if case.graph.projections else ():
        changed = (
            not given or given.source != "feed" or given.dtype or given.shape or given.values is not None
        )
        if name in operator.step_inputs.qkv and changed:
            raise At("with `projections`, only `std`, `mean` and `fill` can change Q, K and V", *place)
    optional = [name for name, output in operator.outputs.items() if output.optional]
    for key, names in ("omit", case.graph.omit), ("outputs", case.graph.outputs):
        for name in names:
            if name not in optional:
                raise At(f"{name!r} is no optional output; {nearest(name, optional)}", "graph", key)
