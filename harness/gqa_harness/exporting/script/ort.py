"""ONNX Runtime, run by IO binding."""

import contextlib
import importlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime

from .judge import BFLOAT16, FLOAT8, HELD_AS, HERE, Step, Tensor, Tensors, finish, main

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GUARD, FILL = 4096, 0xFF  # bytes on each side of a buffer; they read as NaN, and must not change


class Buffer:
    """`place` is "cpu", "cuda", or the memory of a plugin, which has no addresses and so no guards."""

    def __init__(self, kind: int, shape: Any, place: Any) -> None:
        size = int(np.prod(shape)) * np.dtype(HELD_AS[kind]).itemsize + 2 * GUARD
        spare = np.full(size + 64, FILL, np.uint8)
        self.image = spare[-spare.ctypes.data % 64 :][:size]
        self.tensor = Tensor(kind, self.image[GUARD:-GUARD].view(HELD_AS[kind]).reshape(shape))
        self.place, values = place if size > 2 * GUARD or place == "cuda" else "cpu", onnxruntime.OrtValue
        self.element = kind if kind in (BFLOAT16, FLOAT8) else self.tensor.array.dtype.type
        if self.place == "cuda":
            self.value = values.ortvalue_from_shape_and_type([size], np.uint8, "cuda", 0)
        elif self.place != "cpu":
            self.host = values.ortvalue_from_numpy_with_onnx_type(self.tensor.array, kind)
            self.value = values.ortvalue_from_shape_and_type(list(shape), self.element, memory_info=place)

    def bind(self, binding: Any, side: str, name: str) -> None:
        if self.place in ("cpu", "cuda"):
            start = self.value.data_ptr() if self.place == "cuda" else self.image.ctypes.data
            shape = list(self.tensor.array.shape)
            getattr(binding, f"bind_{side}")(name, self.place, 0, self.element, shape, start + GUARD)
        else:
            getattr(binding, f"bind_ortvalue_{side}")(name, self.value)

    def write(self, tensor: Tensor | None) -> None:
        self.image[:] = FILL
        if tensor:
            self.tensor.array[...] = tensor.array
        if self.place == "cuda":
            self.value.update_inplace(self.image)
        elif self.place != "cpu":
            onnxruntime.copy_tensors([self.host], [self.value])

    def read(self, name: str) -> Tensor:
        if self.place == "cuda":
            self.image[:] = self.value.numpy()
        elif self.place != "cpu":
            onnxruntime.copy_tensors([self.value], [self.host])
        if min(self.image[:GUARD].min(), self.image[-GUARD:].min()) != FILL:
            finish("wrong", f"wrote outside the buffer of {name}")
        return self.tensor


class Ort:
    def __init__(self, case: dict[str, Any]) -> None:
        os.environ.update(case["environment"])
        self.case, self.provider, self.options = case, case["provider"], dict(case["options"])
        self.place: Any = "cpu"
        self.sessions: dict[tuple[str, bool], Any] = {}
        self.backends: list[str | None] = []
        self.captured = self.device = None
        if self.provider == CUDA:
            self.place = "cuda"
            if hasattr(onnxruntime, "preload_dlls"):
                onnxruntime.preload_dlls()
        elif self.provider != CPU:
            self.find_device(self.options.pop("library", ""), self.options.pop("device", "0").upper())
        if not self.device and self.provider not in onnxruntime.get_available_providers():
            finish("unsupported", f"this onnxruntime has no {self.provider}")
        print(f"onnxruntime {onnxruntime.__version__}, {self.provider}")

    def find_device(self, library: str, wanted: str) -> None:
        if library:
            is_file = os.path.isfile(library)  # noqa: PTH113
            path = library if is_file else importlib.import_module(library).get_library_path()
            onnxruntime.register_execution_provider_library("plugin", os.path.abspath(path))  # noqa: PTH100
        devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == self.provider]
        for index, device in enumerate(devices):
            if not self.device and wanted in (str(index), device.device.type.name):
                memory = device.memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)
                self.device, self.place = device, memory if memory and memory.name != "Cpu" else "cpu"

    def check_release(self, step: Step) -> None:
        """An old release's errors do not always say that it lacks something."""
        native, op = sys.modules["onnxruntime.capi._pybind_state"], self.case["op"]
        schemas = [each for each in native.get_all_operator_schema() if each.name == op]
        known = {name for s in schemas for name in (*s.attributes, *(x.name for x in s.inputs + s.outputs))}
        if missing := sorted(set(step["uses"]) - known):
            finish("unsupported", f"this release's {op} has no {', '.join(missing)}")

    def load(self, step: Step) -> Any:
        self.check_release(step)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        records = hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info")
        if records or self.provider != CPU:
            entry = "record_ep_graph_assignment_info" if records else "disable_cpu_ep_fallback"
            options.add_session_config_entry(f"session.{entry}", "1")
        if self.provider == CUDA:
            self.options["enable_cuda_graph"] = str(int(step["capture"]))
        if self.device:
            options.add_provider_for_devices([self.device], self.options)
        providers = None if self.device else [(self.provider, self.options)]
        model = (HERE / step["model"]).read_bytes()
        try:
            session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
        except Exception as error:
            if self.provider != CPU and "Exception during initialization" in str(error):
                try:
                    onnxruntime.InferenceSession(model, None, [CPU], enable_fallback=0)
                except Exception as on_cpu:
                    if str(on_cpu) == str(error):
                        finish("unsupported", f"refused by {CPU}, not by {self.provider}")
            raise
        session.disable_fallback()
        if self.provider not in session.get_providers():
            finish("unsupported", f"{self.provider} did not load")
        if records:
            groups = [g for g in session.get_provider_graph_assignment_info() if g.ep_name == self.provider]
            if elsewhere := set(step["placed"]) - {node.name for g in groups for node in g.get_nodes()}:
                finish("unsupported", f"{sorted(elsewhere)} did not run on {self.provider}")
        return session

    def bind(self, session: Any, step: Step, feeds: Tensors) -> tuple[Any, dict[str, Buffer]]:
        binding, buffers = session.io_binding(), {}
        for name, feed in feeds.items():
            buffers[name] = Buffer(feed.type, feed.array.shape, "cpu" if name in step["host"] else self.place)
            buffers[name].write(feed)
            buffers[name].bind(binding, "input", name)
        for name, (kind, shape) in step["outputs"].items():
            if name in step["shared"]:  # past and present are one buffer
                buffers[step["shared"][name]].bind(binding, "output", name)
            elif shape is None:
                binding.bind_output(name, "cuda" if self.place == "cuda" else "cpu")
            else:
                buffers[name] = Buffer(kind, shape, self.place)
                buffers[name].write(None)
                buffers[name].bind(binding, "output", name)
        return binding, buffers

    @contextlib.contextmanager
    def noting_backends(self) -> Iterator[None]:
        """CUDA names its backend on the native standard output."""
        with tempfile.TemporaryFile() as log:
            stdout = os.dup(1)
            os.dup2(log.fileno(), 1)
            try:
                yield
            finally:
                os.dup2(stdout, 1)
                os.close(stdout)
                log.seek(0)
                named = re.findall(r"SdpaKernel=([A-Z0-9_]+)", log.read().decode(errors="replace"))
                if named or not self.captured:  # a replay prints nothing
                    self.backends.append(named[-1] if named else None)
                if named:
                    print(f"backend {named[-1]}")

    def execute(self, session: Any, binding: Any) -> None:
        with self.noting_backends():
            binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            binding.synchronize_outputs()

    def run(self, step: Step, feeds: Tensors) -> Tensors:
        try:
            return self.run_bound(step, feeds)
        except Exception as error:
            if re.search(dict(self.case["errors"])["wrong"], str(error)):
                # It wanted an output of another shape than is due. Given its way, it may refuse the step.
                unbound = {name: (kind, None) for name, (kind, _) in step["outputs"].items()}
                self.run_bound(step | {"outputs": unbound}, feeds)
            raise

    def run_bound(self, step: Step, feeds: Tensors) -> Tensors:
        model = step["model"], step["capture"]
        key: Any = (model, step["outputs"], [feed.array.shape for feed in feeds.values()])
        if key != self.captured:
            self.captured = None
            if step["capture"] or model not in self.sessions:
                self.sessions[model] = self.load(step)
            self.binding, self.buffers = self.bind(self.sessions[model], step, feeds)
            if step["capture"]:  # the first call warms up and captures, and the later ones replay
                self.execute(self.sessions[model], self.binding)
                self.captured = key
        for name, buffer in self.buffers.items():
            buffer.write(feeds.get(name))
        self.execute(self.sessions[model], self.binding)
        after = {name: buffer.read(name) for name, buffer in self.buffers.items()}
        for name, feed in feeds.items():
            if name not in step["shared"].values() and after[name].array.tobytes() != feed.array.tobytes():
                finish("wrong", f"changed its input {name}")
        return after | {name: after[feed] for name, feed in step["shared"].items()}


if __name__ == "__main__":
    main(Ort)
