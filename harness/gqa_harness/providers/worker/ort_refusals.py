"""Tells what a release of ONNX Runtime lacks from what it refuses."""

import functools
import re
import sys
from typing import Any

from .protocol import Request, Stop

# The last is what remains when the CPU provider lacks a float16 kernel, and tries float32 through casts.
NO_KERNEL = re.compile(
    r"Could not find an implementation for|Failed to find kernel for"
    r"|Type Error: .*InsertedPrecisionFreeCast_.* is invalid"
)
BOUND_OUTPUT_DIFFERS = re.compile(
    r"OrtValue shape verification failed|OrtValue provided for output|Unexpected output data type"
)
TYPE_NAMES = {"float32": "float"}


def _native() -> Any:
    return sys.modules["onnxruntime.capi._pybind_state"]


@functools.cache
def _schemas() -> dict[str, Any]:
    return {each.name: each for each in _native().get_all_operator_schema() if each.domain == "com.microsoft"}


@functools.cache
def _cpu_types(op: str) -> set[str]:
    kernels = [each for each in _native().get_all_opkernel_def() if each.op_name == op]
    return {
        name
        for each in kernels
        if each.provider == "CPUExecutionProvider"
        for name in each.type_constraints["T"]
    }


def missing_from_schema(request: Request) -> str | None:
    schema = _schemas().get(request.op)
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


def missing_cpu_kernel(request: Request) -> str | None:
    """Without a float16 kernel, the CPU provider casts to float32 and tries again, so no error says this."""
    return missing_cpu_kernels().get(f"{request.op} {request.inputs.get('query', 'float32')}")


@functools.cache
def missing_cpu_kernels() -> dict[str, str]:
    # Listing the kernels loads every provider of the build, and crashes if one lacks its libraries.
    if set(_native().get_available_providers()) - {"CPUExecutionProvider", "AzureExecutionProvider"}:
        return {}
    return {
        f"{op} {dtype}": f"the CPU provider has no {op} kernel for {dtype}"
        for op in ("GroupQueryAttention", "PagedAttention")
        for dtype in ("float32", "float16", "bfloat16")
        if f"tensor({TYPE_NAMES.get(dtype, dtype)})" not in _cpu_types(op)
    }


def explain(request: Request, message: str, on_cpu: bool) -> Stop:
    """The verdict on an error that ONNX Runtime raised."""
    if missing := missing_from_schema(request) or (on_cpu and missing_cpu_kernel(request)):
        return Stop("unsupported", missing)
    if NO_KERNEL.search(message):
        return Stop("unsupported", f"no kernel for these types: {message}")
    if BOUND_OUTPUT_DIFFERS.search(message):
        return Stop("wrong", f"an output has another shape or type than is due: {message}")
    return Stop("refused", message)
