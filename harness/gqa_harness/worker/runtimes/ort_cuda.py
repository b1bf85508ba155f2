"""ONNX Runtime's CUDA provider: device buffers and graph capture."""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ..protocol import Reply, Request, Stop
from ..timing import seconds_of
from .buffers import Buffer
from .ort import BoundSession, Ort

CUDA = "CUDAExecutionProvider"
ALIGNMENT = 512  # bytes, as cudaMalloc gives
WINDOWS = sys.platform == "win32"
# One float Relu, to see at the start that the provider and its libraries load.
PROBE = bytes.fromhex(
    "08083a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020801"
    "620f0a0179120a0a08080112040a02080142021011"
)

# This is half of a worker's start, and takes no GPU. So it is done on import, where a spare worker does it.
if CUDA in onnxruntime.get_available_providers() and hasattr(onnxruntime, "preload_dlls"):
    onnxruntime.preload_dlls()


class CudaBuffer(Buffer):
    """A part of one allocation, which `CudaSession` places and copies."""

    start = 0

    def address(self) -> int:
        return self.start


class CudaSession(BoundSession):
    """All buffers travel in one copy: on a GPU that workers share, each call waits for its turn."""

    def place(self, device: tuple[str, int]) -> None:
        buffers = [b for b in (self.feeds | self.outputs).values() if isinstance(b, CudaBuffer)]
        offsets = np.cumsum(
            [0, *(-(-buffer.image.size // ALIGNMENT) * ALIGNMENT for buffer in buffers)]
        ).tolist()
        self.parts = [(b, slice(at, at + b.image.size)) for b, at in zip(buffers, offsets, strict=False)]
        self.image = np.empty(offsets[-1], np.uint8)
        self.memory = onnxruntime.OrtValue.ortvalue_from_shape_and_type([offsets[-1]], np.uint8, *device)
        for buffer, part in self.parts:
            buffer.device, buffer.start = device, self.memory.data_ptr() + part.start

    def _view(self, image: NDArray[np.uint8]) -> None:
        for buffer, part in self.parts:
            buffer.image = image[part]

    def write(self, request: Request) -> None:
        self._view(self.image)
        super().write(request)
        self.memory.update_inplace(self.image)

    def read(self, request: Request) -> Reply:
        self._view(self.memory.numpy())
        return super().read(request)


class Gpu:
    """The facts that the driver gives about one of the visible GPUs."""

    def __init__(self, wanted: int) -> None:
        try:
            self.driver = ctypes.CDLL("nvcuda.dll" if WINDOWS else "libcuda.so.1")
        except OSError:
            raise Stop("crash", "there is no NVIDIA driver") from None
        if self.driver.cuInit(0) or not (count := self.ask("cuDeviceGetCount")):
            raise Stop("crash", "the NVIDIA driver sees no GPU")
        self.index: int = wanted % count
        self.handle = self.ask("cuDeviceGet", self.index)

    def ask(self, function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(self.driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.driver.cuDeviceGetName(name, len(name), self.handle)
        return name.value.decode()

    def details(self) -> dict[str, str]:
        major, minor, shared = (self.ask("cuDeviceGetAttribute", code, self.handle) for code in (75, 76, 97))
        driver = self.ask("cuDriverGetVersion")
        return {
            "compute capability": f"{major}.{minor}",
            "shared memory per block": f"{shared // 1024} KiB",
            "driver": f"CUDA {driver // 1000}.{driver % 1000 // 10}",
        }


class Stream:
    """One of our own for a session to run on, so that events can time it on the device."""

    def __init__(self, gpu: Gpu) -> None:
        self.driver = gpu.driver
        self._call("cuCtxSetCurrent", self._made("cuDevicePrimaryCtxRetain", gpu.handle))
        self.handle = self._made("cuStreamCreate", 0)
        self.events = self._made("cuEventCreate", 0), self._made("cuEventCreate", 0)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.driver, function)(*arguments):
            raise Stop("crash", f"{function} gave the CUDA error {status}")

    def _made(self, function: str, argument: int) -> ctypes.c_void_p:
        self._call(function, ctypes.byref(made := ctypes.c_void_p()), argument)
        return made

    def clock(self, call: Callable[[], object], count: int) -> float:
        self._call("cuEventRecord", self.events[0], self.handle)
        for _ in range(count):
            call()
        self._call("cuEventRecord", self.events[1], self.handle)
        self._call("cuEventSynchronize", self.events[1])
        self._call("cuEventElapsedTime", ctypes.byref(milliseconds := ctypes.c_float()), *self.events)
        return milliseconds.value / 1e3


def cudnn_version() -> str:
    try:
        version = ctypes.CDLL("cudnn64_9.dll" if WINDOWS else "libcudnn.so.9").cudnnGetVersion()
    except OSError:
        return "not found"
    return f"{version // 10000}.{version % 10000 // 100}.{version % 100}"


class Cuda(Ort):
    provider = CUDA
    bound = CudaSession

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.gpu = Gpu(config["gpu"])
        if CUDA not in onnxruntime.get_available_providers():
            raise Stop("crash", f"onnxruntime {onnxruntime.__version__} is a build without CUDA")
        self.device = ("cuda", self.gpu.index)
        # What the step before captured, and for which request
        self.graph: tuple[Any, BoundSession] | None = None
        self.probe = onnxruntime.InferenceSession(PROBE, providers=self.providers(False), enable_fallback=0)
        if CUDA not in self.probe.get_providers():
            raise Stop(
                "crash", "the CUDA provider cannot load the CUDA or cuDNN libraries that it was built for"
            )

    def describe(self) -> dict[str, Any]:
        return {
            "versions": {"onnxruntime": onnxruntime.__version__, "cuDNN": cudnn_version()},
            "device": self.gpu.name(),
            "details": self.gpu.details() | self.options,
        }

    def buffer(self, dtype: str, shape: Any) -> Buffer:
        return CudaBuffer(dtype, shape)

    def providers(self, capture: bool) -> list[tuple[str, dict[str, str]]]:
        options = {"device_id": str(self.gpu.index), "enable_cuda_graph": str(int(capture))}
        return [(CUDA, self.options | options)]

    def open(self, request: Request, options: Any) -> Any:
        providers = self.providers(request.capture)
        if request.timed:
            providers[0][1]["user_compute_stream"] = str(self.stream.handle.value)
        return onnxruntime.InferenceSession(request.model, options, providers, enable_fallback=0)

    @functools.cached_property
    def stream(self) -> Stream:
        return Stream(self.gpu)

    def seconds(self, bound: BoundSession) -> float:
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        return seconds_of(lambda: bound.session.run_with_iobinding(bound.binding, options), self.stream.clock)

    def run(self, request: Request) -> Reply:
        try:
            return super().run(request)
        except Stop as stop:
            # A kernel that faults can surface as any error. If the context is lost, this case did it.
            try:
                self.probe.run(None, {"x": np.zeros(1, np.float32)})
            except Exception as error:
                raise Stop("crash", f"{stop}. The CUDA context is lost: {error}") from None
            raise

    def execute(self, request: Request) -> Reply:
        graph, self.graph = self.graph, None
        if not request.capture:
            return super().execute(request)
        key = (request.model, [feed.shape for feed in request.feeds.values()], request.outputs)
        if graph and graph[0] == key and not request.first:
            bound = graph[1]
        else:
            del graph
            bound = CudaSession(self, self.load(request), request)
            bound.run()  # warms up and captures: several runs, each of which updates the cache
        bound.write(request)
        bound.run()
        self.graph = key, bound
        return self.reply(bound, request)


def start(config: dict[str, Any]) -> Cuda:
    return Cuda(config)
