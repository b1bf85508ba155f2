"""What ONNX Runtime needs for a whole model: outputs of unknown shape, and a record of the nodes that ran."""

import ctypes
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ...judge.outcome import FUNCTION_BODY, Executed
from ..protocol import Request
from ..wire import Tensor
from .buffers import Buffer
from .ort_placement import ARITHMETIC

DTYPES = {"float": "float32", "double": "float64", "float8e4m3fn": "float8_e4m3fn"}


def options(request: Request) -> Any:
    """As an application has them, but for the profile. Only that shows the graph after all fusions."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The current folder will not do for weights that an optimisation reads.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", request.folder)
    options.enable_profiling, options.profile_file_prefix = True, str(Path(request.scratch, "profile"))
    return options


def executed(session: Any, request: Request, provider: str) -> tuple[Executed, ...]:
    """The nodes of the session's first run, among them each that is under test. This ends the profile."""
    events = json.loads(Path(session.end_profiling()).read_text("utf-8", "replace"), strict=False)
    nodes = [
        Executed(
            event["name"].removesuffix("_kernel_time"), event["args"]["op_name"], place * (place != provider)
        )
        for event in events
        if event["cat"] == "Node" and (place := event["args"].get("provider"))
    ]
    # A node that is gone was expanded into nodes without names, fused, or compiled. Which of the others took
    # its place is not known, so a fallback of any that could have counts against it.
    body = [node for node in nodes if node.op in ARITHMETIC and re.fullmatch(rf"{node.op}_\d+", node.name)]
    expanded = request.has_body and any(node.op == "Softmax" for node in body)
    fused = [node for node in nodes if "Attention" in node.op and node.name not in request.placed]
    heirs = body if expanded else fused or (nodes if all(node.fallback for node in nodes) else [])
    fallback = next((node.fallback for node in heirs if node.fallback), "")
    gone = set(request.placed).difference(node.name for node in nodes)
    return (*nodes, *(Executed(name, FUNCTION_BODY if expanded else "fused node", fallback) for name in gone))


def allocated(binding: Any, request: Request) -> dict[str, Tensor]:
    """The outputs that the runtime put into host memory itself. Its own reader knows only NumPy's types."""
    outputs = {}
    for name, value in zip(request.outputs, binding.get_outputs(), strict=True):
        if name not in request.shared:
            dtype = value.data_type().removeprefix("tensor(").removesuffix(")")
            dtype, shape = DTYPES.get(dtype, dtype), tuple(value.shape())
            data = np.empty(0, np.uint8)
            if size := Buffer.size_of(dtype, shape):
                memory: Any = (ctypes.c_uint8 * size).from_address(value.data_ptr())
                memory.owners = value, binding  # a copy would double the memory of a step
                data = np.frombuffer(memory, np.uint8)
            outputs[name] = Tensor(dtype, shape, data)
    return outputs
