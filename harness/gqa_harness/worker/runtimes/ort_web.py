"""onnxruntime-web, driven from Python."""

import base64
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..protocol import Reply, Request, Stop, cpu_name
from ..wire import Tensor
from .web_hosts import Chromium, Node

JSEP = "JsExecutionProvider"
NO_TENSOR = ("bfloat16", "float8_e4m3fn")  # JavaScript's Tensor has no such types


def text(data: Any) -> str:
    return base64.b64encode(data).decode()


def places(log: str, nodes: Sequence[str]) -> dict[str, str]:
    """The provider of each node, from the verbose log of a session's creation."""
    if everything := re.search(r"All nodes placed on \[(\w+)\]", log):
        return dict.fromkeys(nodes, everything[1])
    _, *parts = re.split(r"Node\(s\) placed on \[(\w+)\]", log)
    return {
        node: provider
        for provider, listing in zip(parts[::2], parts[1::2], strict=True)
        for node in re.findall(r"VerifyEachNodeIsAssignedToAnEp\] +\w+ \((\w+)\)", listing)
    }


class WebRuntime:
    def __init__(self, config: dict[str, Any]) -> None:
        folders = ["node_modules", *filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep))]
        found = [path for each in folders if (path := Path(each, "onnxruntime-web/dist")).is_dir()]
        if not found:
            raise Stop("crash", "the npm package onnxruntime-web was not found")
        dist, self.jsep = found[0].absolute(), config["variant"] == "jsep"
        self.host = Chromium(dist, config["options"]) if self.jsep else Node(dist)
        self.facts = self.host.call(
            "start", {"bundle": self.host.bundle, "provider": "webgpu" if self.jsep else "wasm"}
        )
        if "error" in self.facts:
            raise Stop("crash", self.facts["error"])

    def describe(self) -> dict[str, Any]:
        return {
            "versions": {"onnxruntime-web": self.facts["version"]} | self.host.version,
            "device": self.facts.get("device", cpu_name()),
            "details": {"shader-f16": "yes" if self.facts["f16"] else "no"} if self.jsep else {},
        }

    def run(self, request: Request) -> Reply:
        for dtype in request.inputs.values():
            if dtype in NO_TENSOR:
                raise Stop("unsupported", f"onnxruntime-web has no {dtype} tensors")
            if dtype == "float16" and self.jsep and not self.facts["f16"]:
                raise Stop("unsupported", "the WebGPU adapter lacks shader-f16")
        feeds = {
            name: [feed.dtype, list(feed.shape), text(feed.data)] for name, feed in request.feeds.items()
        }
        reply = self.host.call("run", {"first": request.first, "model": text(request.model), "feeds": feeds})
        if reply.get("fatal"):
            raise Stop("crash", f"the WebAssembly module stopped: {reply['error']}")
        if self.jsep and "loading" in reply:
            placed = places(reply["loading"], request.placed)
            for node in request.placed:
                if (place := placed.get(node, "no provider as it stands")) != JSEP:
                    raise Stop("unsupported", f"the node {node} was placed on {place}, not on {JSEP}")
        if "error" in reply:
            raise Stop("refused", reply["error"])
        return Reply(
            {
                name: Tensor(dtype, tuple(shape), np.frombuffer(base64.b64decode(data), np.uint8))
                for name, (dtype, shape, data) in reply["outputs"].items()
            }
        )


def start(config: dict[str, Any]) -> WebRuntime:
    return WebRuntime(config)
