"""Any execution provider of ONNX Runtime by its name, built in or from a plugin library."""

import importlib
import importlib.metadata
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ..protocol import Reply, Request, Stop, cpu_name
from ..wire import Tensor
from .buffers import EXTRA_TYPES, Buffer
from .ort import BoundSession, Ort
from .ort_cuda import PROBE

DEVICE_LOST = re.compile(r"device\W* (is |was )?(lost|removed)|DEVICE_(LOST|REMOVED|HUNG)", re.IGNORECASE)


class PluginBuffer(Buffer):
    """A tensor in the provider's memory. That may have no addresses, so the guard bands stay on the host."""

    def __init__(self, dtype: str, shape: Sequence[int], memory: Any) -> None:
        super().__init__(dtype, shape)
        element, size = EXTRA_TYPES.get(dtype, (None, 0))
        tensor, _ = Buffer.read(self)
        values = onnxruntime.OrtValue
        if element:
            self.host = values.ortvalue_from_numpy_with_onnx_type(
                tensor.data.view(f"u{size}").reshape(shape), element
            )
        else:
            self.host = values.ortvalue_from_numpy(tensor.array())
        self.value = self.host
        if memory and tensor.data.size:
            self.value = values.ortvalue_from_shape_and_type(
                list(shape), element or np.dtype(dtype).type, memory_info=memory
            )

    def upload(self) -> None:
        if self.value is not self.host:
            onnxruntime.copy_tensors([self.host], [self.value])

    def read(self) -> tuple[Tensor, bool]:
        if self.value is not self.host:
            onnxruntime.copy_tensors([self.value], [self.host])
        return super().read()


class PluginSession(BoundSession):
    """Binds whole values, so that a shared cache is one buffer on the device."""

    def __init__(self, memory: Any, session: Any, request: Request) -> None:
        self.session, self.binding = session, session.io_binding()
        feeds = {
            name: PluginBuffer(feed.dtype, feed.shape, None if name in request.host else memory)
            for name, feed in request.feeds.items()
        }
        outputs = {
            name: PluginBuffer(dtype, shape, memory)
            for name, (dtype, shape) in request.outputs.items()
            if shape is not None and name not in request.shared
        }
        self.feeds, self.outputs = dict(feeds), dict(outputs)
        self.write(request)
        for name, buffer in feeds.items():
            self.binding.bind_ortvalue_input(name, buffer.value)
        for name in request.outputs:
            if target := feeds[request.shared[name]] if name in request.shared else outputs.get(name):
                self.binding.bind_ortvalue_output(name, target.value)
            else:
                self.binding.bind_output(name)


def register(library: str) -> dict[str, str]:
    """Load a plugin from its file or its Python module. Returns the version of the module's package."""
    versions: dict[str, str] = {}
    if not Path(library).is_file():
        if not all(part.isidentifier() for part in library.split(".")) or library.endswith((".so", ".dll")):
            raise Stop("crash", f"there is no file {library}")
        module = importlib.import_module(library)
        package = library.partition(".")[0].replace("_", "-")
        for each in importlib.metadata.distributions(name=package):
            versions.setdefault(package, each.version)  # the first on the path is the one that was imported
        library = module.get_library_path()
    onnxruntime.register_execution_provider_library("under_test", str(Path(library).absolute()))
    return versions


def choose(devices: list[Any], wanted: str) -> Any:
    """By position, or by the kind of hardware."""
    for index, device in enumerate(devices):
        if wanted.upper() in (str(index), device.device.type.name):
            return device
    listed = ", ".join(f"{index} ({device.device.type.name})" for index, device in enumerate(devices))
    raise Stop("crash", f"it has no device {wanted}. Its devices are: {listed}")


class NamedProvider(Ort):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.provider = config["provider"]
        library, wanted = self.options.pop("library", None), self.options.pop("device", "0")
        self.versions = register(library) if library else {}
        everything = onnxruntime.get_ep_devices()
        devices = [device for device in everything if device.ep_name == self.provider]
        if not devices and self.provider not in onnxruntime.get_available_providers():
            names = {*onnxruntime.get_available_providers(), *(device.ep_name for device in everything)}
            raise Stop("crash", f"{self.provider} has no device here. These have: {', '.join(sorted(names))}")
        self.chosen = choose(devices, wanted) if devices else None
        if library and self.chosen and not self.versions:
            self.versions = {self.provider: self.chosen.ep_metadata.get("version", "0")}
        memory = self.chosen and self.chosen.memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)
        self.memory = memory if memory and memory.name != "Cpu" else None
        # A listed device may have no usable driver. While a session lives, compiled shaders are kept too.
        self.probe = self.session(PROBE, onnxruntime.SessionOptions())
        if self.provider not in self.probe.get_providers():
            raise Stop("crash", f"{self.provider} did not load")

    def describe(self) -> dict[str, Any]:
        hardware = self.chosen and self.chosen.device
        if not hardware:
            device = "not stated"
        elif hardware.type.name == "CPU":
            device = cpu_name()
        else:
            name = hardware.metadata.get("Description", f"{hardware.vendor} {hardware.device_id:#x}")
            device = f"{hardware.type.name} ({name})"
        return {
            "versions": self.versions | {"onnxruntime": onnxruntime.__version__},
            "device": device,
            "details": {"buffers": self.memory.name if self.memory else "host memory"} | self.options,
        }

    def session(self, model: bytes, options: Any) -> Any:
        if self.chosen:
            options.add_provider_for_devices([self.chosen], self.options)
        providers = None if self.chosen else [(self.provider, self.options)]
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)

    def open(self, request: Request, options: Any) -> Any:
        return self.session(request.model, options)

    def execute(self, request: Request) -> Reply:
        if not self.memory:
            return super().execute(request)
        bound = PluginSession(self.memory, self.session_for(request), request)
        bound.run()
        return self.reply(bound, request)

    def run(self, request: Request) -> Reply:
        try:
            return super().run(request)
        except Stop as stop:
            if DEVICE_LOST.search(str(stop)):
                stop.verdict = "crash"
            raise


def start(config: dict[str, Any]) -> NamedProvider:
    return NamedProvider(config)
