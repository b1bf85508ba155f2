"""Tells what a release of ONNX Runtime lacks from what it refuses."""

import functools
import re
import sys
from collections.abc import Iterable
from typing import Any

from ..protocol import Request, Stop

# The last is what remains when the CPU provider lacks a float16 kernel, and tries float32 through casts.
NO_KERNEL = re.compile(
    r"Could not find an implementation for|Failed to find kernel for"
    r"|Provider type for \w+ node with name '' is not set"  # a node of a function body
    r"|Type Error: .*InsertedPrecisionFreeCast_.* is invalid"
)
BOUND_OUTPUT_DIFFERS = re.compile(
    r"OrtValue shape verification failed|OrtValue provided for output|Unexpected output data type"
)
TOO_NEW = re.compile(r"Unsupported model IR version|Current official support for domain \S+ is till opset")
TYPE_NAMES = {"float32": "float"}


def _native() -> Any:
    return sys.modules["onnxruntime.capi._pybind_state"]


@functools.cache
def _schemas() -> dict[tuple[str, str], Any]:
    """The newest of each operator, by domain and name."""
    by_age = sorted(_native().get_all_operator_schema(), key=lambda schema: schema.since_version)
    return {(schema.domain, schema.name): schema for schema in by_age}


@functools.cache
def _cpu_types(domain: str, op: str) -> set[str] | None:
    """The activation types of an operator's CPU kernels, or None if this build cannot tell."""
    # Listing the kernels loads every provider of the build, and crashes if one lacks its libraries.
    if set(_native().get_available_providers()) - {"CPUExecutionProvider", "AzureExecutionProvider"}:
        return None
    return {
        name
        for kernel in _native().get_all_opkernel_def()
        if (kernel.provider, kernel.domain, kernel.op_name) == ("CPUExecutionProvider", domain, op)
        for name in kernel.type_constraints.get("T") or kernel.type_constraints.get("T1", ())
    }


def missing_from_schema(request: Request) -> str | None:
    schema = _schemas().get((request.domain, request.op))
    if schema is None:
        return f"this release has no {request.op}"
    for kind, used, known in (
        ("attribute", request.attributes, set(schema.attributes)),
        ("input", request.inputs, {each.name for each in schema.inputs}),
        ("output", request.outputs, {each.name for each in schema.outputs}),
    ):
        for name in used:
            if name not in known:
                return f"this release's {request.op} has no {kind} {name}"
    return None


def unknown_attribute(message: str) -> str | None:
    """One that no version of a standard operator has in this release. The model may hold several of those."""
    found = re.search(r"Unrecognized attribute: (\w+) for operator (\w+)", message)
    if found and (schema := _schemas().get(("", found[2]))) and found[1] not in schema.attributes:
        return f"this release's {found[2]} has no attribute {found[1]}"
    return None


def missing_cpu_kernel(request: Request) -> str | None:
    """Without a float16 kernel, the CPU provider casts to float32 and tries again, so no error says this."""
    return missing_cpu_kernels([(request.domain, request.op)]).get(f"{request.op} {request.dtype}")


def missing_cpu_kernels(operators: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The reason, by "operator dtype"."""
    return {
        f"{op} {dtype}": f"the CPU provider has no {op} kernel for {dtype}"
        for domain, op in operators
        # A standard operator may still run, as its function body.
        if domain and (types := _cpu_types(domain, op)) is not None
        for dtype in ("float32", "float16", "bfloat16")
        if f"tensor({TYPE_NAMES.get(dtype, dtype)})" not in types
    }


def is_lacking(message: str) -> bool:
    """Whether the message itself says that the release has no kernel for the model, or is older than it."""
    return bool(NO_KERNEL.search(message) or TOO_NEW.search(message))


def explain(request: Request, message: str, on_cpu: bool) -> Stop:
    """The verdict on an error that ONNX Runtime raised."""
    if TOO_NEW.search(message):
        return Stop("unsupported", f"the model is too new for this release: {message}")
    missing = unknown_attribute(message) if request.has_body else missing_from_schema(request)
    if missing := missing or (missing_cpu_kernel(request) if on_cpu else None):
        return Stop("unsupported", missing)
    if NO_KERNEL.search(message):
        return Stop("unsupported", f"no kernel for these types: {message}")
    if BOUND_OUTPUT_DIFFERS.search(message):
        return Stop("wrong", f"an output has another shape or type than is due: {message}")
    return Stop("refused", message)
