"""A plain attention function. Unlike the other runtimes, it uses the harness and its references."""

import importlib
import sys
from typing import Any

from .protocol import Reply, Request, Stop
from .wire import Tensor


class KernelRuntime:
    def __init__(self, config: dict[str, Any]) -> None:
        sys.path[:0] = config["path"]
        from gqa_harness.kernel import Kernel
        from gqa_harness.providers.kernels.operator import Operator

        self.module = importlib.import_module(config["module"])
        kernel = getattr(self.module, config["function"], None)
        if not isinstance(kernel, Kernel):
            raise Stop("crash", f"{config['module']} has no declared kernel {config['function']}")
        self.served = Operator(kernel, config["function"], config["options"], config["gpu"])

    def describe(self) -> dict[str, Any]:
        description = self.served.describe()
        if version := getattr(self.module, "__version__", None):
            description["versions"] = {self.module.__name__: str(version), **description["versions"]}
        return description

    def run(self, request: Request) -> Reply:
        from gqa_harness.providers.base import Stopped

        inputs = {name: feed.array() for name, feed in request.feeds.items()}
        try:
            ran = self.served.serve(request.op, inputs, request.attributes)
        except Stopped as stop:
            raise Stop(stop.verdict, str(stop)) from None
        wanted = {*request.outputs, *request.shared}
        outputs = {name: Tensor.of(array) for name, array in ran.outputs.items() if name in wanted}
        return Reply(outputs, ran.damaged, ran.kernel)


def start(config: dict[str, Any]) -> KernelRuntime:
    return KernelRuntime(config)
