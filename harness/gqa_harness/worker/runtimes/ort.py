"""ONNX Runtime, run by IO binding. `Ort` uses the CPU provider; other providers subclass it."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ...judge.outcome import FUNCTION_BODY, KERNEL
from ..protocol import Reply, Request, Stop, cpu_name
from ..timing import seconds_of
from . import ort_placement, ort_refusals, ort_whole
from .buffers import Buffer

CPU = "CPUExecutionProvider"
RECORDS_PLACEMENT = hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info")


def cpu_kernel_refuses(model: bytes, message: str) -> bool:
    """Whether a load failed in a CPU kernel. A failed load leaves no record of where the node was placed."""
    if "Exception during initialization" not in message:
        return False
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        onnxruntime.InferenceSession(model, options, [CPU], enable_fallback=0)
    except Exception as error:
        return str(error) == message  # it names the kernel's source file
    return False


class BoundSession:
    """A session with buffers bound to it."""

    def __init__(self, runtime: "Ort", session: Any, request: Request) -> None:
        self.session, self.binding = session, session.io_binding()
        self.feeds = {
            name: (Buffer if name in request.host else runtime.buffer)(feed.dtype, feed.shape)
            for name, feed in request.feeds.items()
        }
        self.outputs = {
            name: runtime.buffer(dtype, shape)
            for name, (dtype, shape) in request.outputs.items()
            if shape is not None and name not in request.shared
        }
        self.place(runtime.device)
        self.write(request)
        for name, buffer in self.feeds.items():
            self.binding.bind_input(name, *buffer.binding())
        unbound = ("cpu", 0) if request.whole else runtime.device
        for name, declared in zip(request.outputs, session.get_outputs(), strict=True):
            target = self.feeds[request.shared[name]] if name in request.shared else self.outputs.get(name)
            self.binding.bind_output(declared.name, *(target.binding() if target else unbound))

    def place(self, device: tuple[str, int]) -> None:
        """For buffers that get their addresses together."""

    def write(self, request: Request) -> None:
        for name, buffer in self.feeds.items():
            buffer.write(request.feeds[name])
        for buffer in self.outputs.values():
            buffer.write(None)

    def run(self) -> None:
        self.binding.synchronize_inputs()
        self.session.run_with_iobinding(self.binding)
        self.binding.synchronize_outputs()

    def read(self, request: Request) -> Reply:
        contents, damaged = {}, []
        for name, buffer in (self.feeds | self.outputs).items():
            contents[name], whole = buffer.read()
            if not whole:
                damaged.append(f"wrote outside the buffer of {name}")
        for name, feed in request.feeds.items():
            if name not in request.shared.values() and not np.array_equal(contents[name].data, feed.data):
                damaged.append(f"changed its input {name}")
        outputs = {name: contents[name] for name in self.outputs}
        outputs |= {name: contents[feed] for name, feed in request.shared.items()}
        outputs |= ort_whole.allocated(self.binding, request) if request.whole else {}
        return Reply(outputs, tuple(damaged))


class Ort:
    provider = CPU
    bound = BoundSession
    device = ("cpu", 0)

    def __init__(self, config: dict[str, Any]) -> None:
        self.options: dict[str, str] = config["options"]
        self.operators = config.get("operators", ())
        self.sessions: dict[tuple[bytes, bool], Any] = {}
        self.backend: str | None = None  # of the session in use: its kernel, or the function body
        onnxruntime.set_default_logger_severity(3)

    def describe(self) -> dict[str, Any]:
        return {
            "versions": {"onnxruntime": onnxruntime.__version__},
            "device": cpu_name(),
            "details": self.options,
            "no_kernel": ort_refusals.missing_cpu_kernels(self.operators),
        }

    def buffer(self, dtype: str, shape: Any) -> Buffer:
        return Buffer(dtype, shape)

    def open(self, request: Request, options: Any) -> Any:
        """A session on this provider."""
        providers = [(self.provider, self.options)]
        return onnxruntime.InferenceSession(request.model, options, providers, enable_fallback=0)

    def load(self, request: Request) -> Any:
        """A new session, with proof of where the nodes run."""
        if request.whole:
            return self.open(request, ort_whole.options(request))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors come back as exceptions
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not request.optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if RECORDS_PLACEMENT:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        elif self.provider != CPU:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            session = self.open(request, options)
        except Exception as error:
            if "fallback to CPU EP has been explicitly disabled" in str(error):
                raise Stop(
                    "unsupported", f"some nodes ran on {CPU}, and this release cannot say which"
                ) from None
            if self.provider != CPU and cpu_kernel_refuses(request.model, str(error)):
                raise Stop("unsupported", f"refused by {CPU}, not by {self.provider}: {error}") from None
            raise
        session.disable_fallback()
        if self.provider not in session.get_providers():
            raise Stop("crash", f"{self.provider} did not load")
        if RECORDS_PLACEMENT:
            groups = session.get_provider_graph_assignment_info()
            nodes = [
                ort_placement.Placed(node.name, node.op_type, group.ep_name)
                for group in groups
                for node in group.get_nodes()
            ]
            self.backend = ort_placement.check(request, nodes, self.provider)
        elif request.has_body:
            self.backend = self.backend_in_saved_model(request)
        elif self.provider == CPU and (missing := ort_refusals.missing_cpu_kernel(request)):
            raise Stop("unsupported", missing)
        return session

    def backend_in_saved_model(self, request: Request) -> str:
        """For a release that keeps no record of placement."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = str(saved := Path(folder, "model.onnx"))
            self.open(request, options)
            return FUNCTION_BODY if ort_placement.INLINED.encode() in saved.read_bytes() else KERNEL

    def session_for(self, request: Request) -> Any:
        """Later steps of a case reuse the session if their model is the same."""
        key = request.model, request.optimise
        if key not in self.sessions:
            self.sessions[key] = self.load(request), self.backend
        session, self.backend = self.sessions[key]
        return session

    def execute(self, request: Request) -> Reply:
        bound = self.bound(self, self.session_for(request), request)
        bound.run()
        return self.reply(bound, request)

    def reply(self, bound: BoundSession, request: Request) -> Reply:
        reply = bound.read(request)
        return dataclasses.replace(reply, seconds=self.seconds(bound)) if request.timed else reply

    def seconds(self, bound: BoundSession) -> float:
        return seconds_of(bound.run)

    def run(self, request: Request) -> Reply:
        if request.first:
            self.sessions.clear()
            self.backend = None
        try:
            reply = dataclasses.replace(self.execute(request), backend=self.backend)
            if request.whole and request.first:
                nodes = ort_whole.executed(self.session_for(request), request, self.provider)
                return dataclasses.replace(reply, executed=nodes)
            return reply
        except (Stop, MemoryError):
            raise
        except Exception as error:
            if request.whole:  # any of its nodes may be the cause
                raise Stop("refused", str(error)) from None
            stop = ort_refusals.explain(request, str(error), self.provider == CPU)
            stop.backend = self.backend
        if stop.verdict == "wrong" and any(shape is not None for _, shape in request.outputs.values()):
            # It wanted an output of another shape than our buffer's. Given its way, it may refuse the step.
            unbound: dict[str, Any] = {name: (dtype, None) for name, (dtype, _) in request.outputs.items()}
            self.run(dataclasses.replace(request, outputs=unbound))
        raise stop


def start(config: dict[str, Any]) -> Ort:
    return Ort(config)
