"""A case for each kind of attention layer in a model."""

import re
from dataclasses import replace
from pathlib import Path

import pydantic

from .case_files.entry import Entry
from .cases.document import At
from .cases.schema import Case
from .errors import UserError
from .models import folder, scope, skeleton
from .operators import OPERATORS, node_types
from .operators.base import Hints
from .trials.runner import Trial


def cases_of(path: Path, name: str | None, hints: Hints) -> list[Case]:
    export = folder.locate(path)
    hints = replace(hints, head_size=hints.head_size or export.genai.model.decoder.head_size)
    hints = replace(hints, shared=hints.shared or export.genai.search.past_present_share_buffer)
    found = [
        (operator, node, within)
        for file in (export.model, *export.others)
        for node, within in scope.nodes(skeleton.load(file))
        if (operator := OPERATORS.get(node.op_type)) and scope.domain_of(node.domain) == operator.domain
    ]
    if not found:
        raise UserError(
            f"{path} has no {node_types()} node. "
            "torch.onnx.export writes Attention with dynamo=True and an opset_version of 23 or more"
        )
    kinds: dict[str, tuple[Case, list[int]]] = {}
    for index, (operator, node, within) in enumerate(found):
        try:
            case = Case.model_validate(
                {"id": "layer", "op": operator.name, **operator.case_of(node, within, hints)}
            )
            if (key := case.model_dump_json()) not in kinds:
                Trial(Entry.of(case)).step(0, None, frozenset())  # holds the node to the contract
        except (ValueError, UserError) as error:
            raise UserError(
                f"{path}: cannot import the node {node.name or index!r}: {_cause(error)}"
            ) from None
        kinds.setdefault(key, (case, []))[1].append(index)

    # Builders call every model model.onnx, and name its folder.
    named = path.absolute().parent if path.name == "model.onnx" else path
    name = name or (named.resolve().name if named.is_dir() else named.stem)
    name = re.sub(r"[^\w.]+", "-", name).strip("-")[:100] or "model"
    return [
        case.model_copy(
            update={
                "id": f"{name}-layer-{layers[0]}" if len(kinds) > 1 else name,
                "why": f"{len(layers)} of the {len(found)} attention nodes of {name} have this form.",
            }
        )
        for case, layers in kinds.values()
    ]


def _cause(error: Exception) -> str:
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        return f"{'.'.join(map(str, [*first['loc'], *getattr(cause, 'path', ())]))}: {cause or first['msg']}"
    if isinstance(error, At):
        return f"{'.'.join(map(str, error.path))}: {error}"
    return str(error).rpartition(": layer: ")[2].partition(". If it is meant to")[0]
