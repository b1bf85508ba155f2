"""Settings that do nothing in a case, because what they belong to is off."""

from collections.abc import Iterator

from ...cases.document import At
from ...cases.schema import Case
from ...cases.usage import holds

NEUTRAL = (None, 0, -1, "", "NONE")  # exporters write such values out, and they ask for nothing


def given(case: Case, cause: str, *settings: str, feature: str = "") -> Iterator[At]:
    """Those of some dotted keys that the case gives, unless its `idle` list says that this is meant."""
    for setting in () if feature in case.idle else settings:
        section, key = setting.split(".")
        if section == "attributes":
            is_given = case.attributes.get(key) not in NEUTRAL
        elif section == "inputs":
            is_given = case.inputs.get(key) is not None
            in_steps = (index for index, step in enumerate(case.steps) if key in step.inputs)
            yield from (At(cause, "steps", index, "inputs", key) for index in in_steps)
        else:
            part = getattr(case, section)
            is_given = key in part.model_fields_set and getattr(part, key) not in (None, False, ())
        if is_given:
            yield At(cause, section, key)


def common(case: Case) -> Iterator[At]:
    attribute = case.attributes.get
    if attribute("do_rotary") != 1:
        settings: tuple[str, ...] = (
            "heads.rotary", "attributes.do_rotary", "attributes.rotary_interleaved",
            "attributes.rotary_offset", "inputs.cos_cache", "inputs.sin_cache", "inputs.position_ids",
        )  # fmt: skip
        yield from given(case, "it needs the attribute do_rotary: 1", *settings, feature="rotary")
    elif attribute("rotary_interleaved") != 1:
        yield from given(
            case, "only 1 turns it on", "attributes.rotary_interleaved", feature="interleaved_rotary"
        )
    if not case.cache.dtype:
        settings = ("cache.scales", "inputs.k_scale", "inputs.v_scale")
        yield from given(
            case,
            "it needs a quantised cache, which cache.dtype gives",
            *settings,
            feature="per_channel_scales",
        )
    elif case.data.unused != "poison" and not holds(case, case.data.unused):
        yield At("a quantised cache holds codes, which are poisoned as usual", "data", "unused")
    if not (case.names("q_norm_weight") or case.names("k_norm_weight")):
        epsilons = (f"attributes.{side}_norm_epsilon" for side in ("q", "k", "qk"))
        yield from given(case, "it needs the input q_norm_weight", *epsilons, feature="qk_norm")
    elif attribute("q_norm_epsilon") and attribute("k_norm_epsilon"):
        cause = "q_norm_epsilon and k_norm_epsilon replace it"
        yield from given(case, cause, "attributes.qk_norm_epsilon", feature="qk_norm")
    if (attribute("softcap") or 0) < 0:
        yield from given(case, "a cap must be positive", "attributes.softcap", feature="softcap")
