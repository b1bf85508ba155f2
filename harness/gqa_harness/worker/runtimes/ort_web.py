"""onnxruntime-web, driven from Python."""

import base64
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..protocol import Reply, Request, Stop, cpu_name
from ..wire import Tensor
from . import ort_placement, ort_refusals
from .ort_placement import Placed
from .web_hosts import Chromium, Node

JSEP, CPU = "JsExecutionProvider", "CPUExecutionProvider"
NO_TENSOR = ("bfloat16", "float8_e4m3fn")  # JavaScript's Tensor has no such types


def text(data: Any) -> str:
    return base64.b64encode(data).decode()


def placed_nodes(log: str, request: Request) -> list[Placed]:
    """From the verbose log of a session's creation, which lists them only if there are several providers."""
    if everything := re.search(r"All nodes placed on \[(\w+)\]", log):
        if (
            request.has_body and ort_placement.INLINED in log
        ):  # it drops the constants that a body leaves unused
            return [Placed("", "", everything[1])]
        return [Placed(name, "", everything[1]) for name in request.placed]
    _, *parts = re.split(r"Node\(s\) placed on \[(\w+)\]", log)
    return [
        Placed(name, op, provider)
        for provider, listing in zip(parts[::2], parts[1::2], strict=True)
        for op, name in re.findall(r"VerifyEachNodeIsAssignedToAnEp\] +(\w+) \((\w*)\)", listing)
    ]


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
        self.loaded: dict[tuple[bytes, bool], tuple[int, str | None]] = {}

    def describe(self) -> dict[str, Any]:
        return {
            "versions": {"onnxruntime-web": self.facts["version"]} | self.host.version,
            "device": self.facts.get("device", cpu_name()),
            "details": {"shader-f16": "yes" if self.facts["f16"] else "no"} if self.jsep else {},
        }

    def call(self, function: str, arguments: dict[str, Any], backend: str | None = None) -> Any:
        reply = self.host.call(function, arguments)
        if reply.get("fatal"):
            raise Stop("crash", f"the WebAssembly module stopped: {reply['error']}")
        if "error" in reply:
            verdict = "unsupported" if ort_refusals.is_lacking(reply["error"]) else "refused"
            raise Stop(verdict, reply["error"], backend)
        return reply

    def load(self, request: Request) -> tuple[int, str | None]:
        """The session's number and backend. A misplaced node stops the step before any tensor travels."""
        if request.first:
            self.loaded.clear()
        key = request.model, request.optimise
        if key not in self.loaded:
            step = {"first": request.first, "model": text(request.model), "optimise": request.optimise}
            reply = self.call("load", step)
            nodes = placed_nodes(reply["log"], request)
            self.loaded[key] = (
                reply["session"],
                ort_placement.check(request, nodes, JSEP if self.jsep else CPU),
            )
        return self.loaded[key]

    def run(self, request: Request) -> Reply:
        for dtype in request.inputs.values():
            if dtype in NO_TENSOR:
                raise Stop("unsupported", f"onnxruntime-web has no {dtype} tensors")
            if dtype == "float16" and self.jsep and not self.facts["f16"]:
                raise Stop("unsupported", "the WebGPU adapter lacks shader-f16")
        session, backend = self.load(request)
        feeds = {
            name: [feed.dtype, list(feed.shape), text(feed.data)] for name, feed in request.feeds.items()
        }
        reply = self.call("run", {"session": session, "feeds": feeds}, backend)
        return Reply(
            {
                name: Tensor(dtype, tuple(shape), np.frombuffer(base64.b64decode(data), np.uint8))
                for name, (dtype, shape, data) in reply["outputs"].items()
            },
            backend=backend,
        )


def start(config: dict[str, Any]) -> WebRuntime:
    return WebRuntime(config)
