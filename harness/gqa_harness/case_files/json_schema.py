"""The JSON Schema of case files as they are written, for editors."""

from typing import Any

from ..cases import expansion
from ..cases.schema import Case
from ..operators import OPERATORS

_TYPES = {int: ["integer", "boolean", "null"], float: ["number", "null"], str: ["string", "null"]}


def case_file_schema() -> dict[str, Any]:
    schema = Case.model_json_schema()
    # What a case lacks may come from the file's defaults or from a variant.
    for model in (schema, *schema["$defs"].values()):
        model.pop("required", None)
        model["properties"] = {name: _lenient(field) for name, field in model["properties"].items()}
    fields = schema["properties"]
    fields["op"] = _lenient(fields["op"] | {"enum": list(OPERATORS)})
    attributes = {name: kind for operator in OPERATORS.values() for name, kind in operator.attributes.items()}
    inputs = [name for operator in OPERATORS.values() for name in operator.inputs]
    fields["attributes"] |= _closed({name: {"type": _TYPES[kind]} for name, kind in attributes.items()})
    fields["inputs"] |= _closed(dict.fromkeys(inputs, fields["inputs"]["additionalProperties"]))
    fields |= {key: {"type": ["object", "null"], "description": text} for key, text in expansion.KEYS.items()}
    cases = {
        "description": "The cases. The other keys at this level are defaults for all of them.",
        "type": "array",
        "minItems": 1,
        "items": {**_closed(fields), "required": ["id"]},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "gqa-harness case file",
        **_closed({**fields, "cases": cases}),
        "required": ["cases"],
        "$defs": schema["$defs"],
    }


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _lenient(field: dict[str, Any]) -> dict[str, Any]:
    """Allow what the loader allows: one item for a list, and other spellings of a word."""
    notes: dict[str, Any] = {key: field[key] for key in ("description", "default") if key in field}
    if "anyOf" in field:
        return {**notes, "anyOf": [_lenient(form) for form in field["anyOf"]]}
    if field.get("type") == "array" and "$ref" not in field["items"]:
        item = _lenient(field["items"])
        return {**notes, "anyOf": [{**field, "items": item}, item]}
    if "enum" in field:
        return {**notes, "anyOf": [{"enum": field["enum"]}, {"type": "string"}]}
    return field
