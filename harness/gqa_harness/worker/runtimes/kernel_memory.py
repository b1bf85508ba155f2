"""The tensors of one call of a kernel: views into guarded buffers, as NumPy arrays or torch tensors."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...judge.numbers import dtype_named
from ..protocol import cpu_name
from ..wire import Tensor, Tensors
from .buffers import FILL, GUARD

Bytes = NDArray[np.uint8]
ALIGNMENT = 512  # bytes, as torch gives on a GPU


class View(NamedTuple):
    """Where a tensor lies. The numbers count its elements."""

    buffer: str  # the name of the first tensor in it
    offset: int
    strides: Sequence[int]


def _window(image: Bytes, dtype: Any, shape: Sequence[int], view: View) -> NDArray[Any]:
    width = np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, image, GUARD + view.offset * width, [n * width for n in view.strides])


class NumpyArrays:
    kind = "a NumPy array"

    def describe(self) -> dict[str, Any]:
        return {"versions": {"numpy": np.__version__}, "device": cpu_name(), "arrays": "numpy"}

    def upload(self, image: Bytes) -> Any:
        spare = np.empty(len(image) + ALIGNMENT, np.uint8)
        copy = spare[-spare.ctypes.data % ALIGNMENT :][: len(image)]
        copy[:] = image
        return copy

    def download(self, buffer: Any) -> Bytes:
        return np.asarray(buffer)

    def view(self, buffer: Any, tensor: Tensor, view: View) -> Any:
        return _window(buffer, dtype_named(tensor.dtype), tensor.shape, view)

    def take(self, value: Any) -> Tensor | None:
        return Tensor.of(value) if isinstance(value, np.ndarray) and not value.dtype.hasobject else None


class TorchArrays:
    kind = "a torch tensor"

    def __init__(self, device: str, gpu: int | None) -> None:
        """`gpu` is None in a user's own process, whose settings are left alone."""
        import torch

        self.torch = torch
        if gpu is not None:
            torch.set_num_threads(1)
        self.on_gpu = device == "cuda" or (device == "any" and torch.cuda.is_available())
        if self.on_gpu:
            if not torch.cuda.is_available():
                raise RuntimeError(f"the kernel needs a GPU, and torch {torch.__version__} sees none")
            if gpu is not None:
                torch.cuda.set_device(gpu % torch.cuda.device_count())

    def describe(self) -> dict[str, Any]:
        device = self.torch.cuda.get_device_name() if self.on_gpu else cpu_name()
        versions = {"torch": str(self.torch.__version__)}
        return {"versions": versions, "device": device, "arrays": "cuda" if self.on_gpu else "cpu"}

    def upload(self, image: Bytes) -> Any:
        return self.torch.from_numpy(image).to("cuda" if self.on_gpu else "cpu", copy=True)

    def download(self, buffer: Any) -> Bytes:
        if self.on_gpu:
            self.torch.cuda.synchronize()  # a stray write may come from another stream
        return np.asarray(buffer.cpu().numpy())

    def view(self, buffer: Any, tensor: Tensor, view: View) -> Any:
        # With `set_` the tensor has no base, which torch.compile would specialise on.
        empty = buffer.new_empty(0, dtype=getattr(self.torch, tensor.dtype))
        offset = (buffer.storage_offset() + GUARD) // empty.element_size() + view.offset
        return empty.set_(buffer.untyped_storage(), offset, tensor.shape, tuple(view.strides))

    def take(self, value: Any) -> Tensor | None:
        if not isinstance(value, self.torch.Tensor):
            return None
        plain = self.torch.empty(value.numel(), dtype=value.dtype, device="cpu")
        plain.view(value.shape).copy_(value.detach())
        data = plain.view(self.torch.uint8).numpy()
        return Tensor(str(value.dtype).removeprefix("torch."), tuple(value.shape), data)


class Arena:
    """All that lies around and between the tensors holds FILL, and must still hold it after the call."""

    def __init__(self, arrays: NumpyArrays | TorchArrays, feeds: Tensors, views: dict[str, View]) -> None:
        self.arrays, self.feeds, self.views = arrays, feeds, views
        sizes = dict.fromkeys((view.buffer for view in views.values()), 0)
        for name, feed in feeds.items():
            view = views[name]
            last = sum(max(size - 1, 0) * step for size, step in zip(feed.shape, view.strides, strict=True))
            end = (view.offset + last + 1) * dtype_named(feed.dtype).itemsize
            sizes[view.buffer] = max(sizes[view.buffer], end)
        # All buffers travel in one copy: on a GPU that workers share, each copy waits for its turn.
        self.parts, end = {}, 0
        for name, size in sizes.items():
            start = end + -end % ALIGNMENT
            self.parts[name] = slice(start, end := start + size + 2 * GUARD)
        image = np.full(end, FILL, np.uint8)
        self.before = self._cut(image)
        for name, feed in feeds.items():
            bits = self._bits(self.before, name)
            bits[...] = feed.data.view(bits.dtype).reshape(feed.shape)
        self.memory = arrays.upload(image)
        buffers = self._cut(self.memory)
        self.given = {
            name: arrays.view(buffers[views[name].buffer], feed, views[name]) for name, feed in feeds.items()
        }

    def _cut(self, memory: Any) -> dict[str, Any]:
        return {name: memory[part] for name, part in self.parts.items()}

    def _bits(self, images: dict[str, Bytes], name: str) -> NDArray[Any]:
        feed, view = self.feeds[name], self.views[name]
        return _window(images[view.buffer], f"u{dtype_named(feed.dtype).itemsize}", feed.shape, view)

    def poison_free_memory(self, size: int) -> None:
        """An allocator tends to hand out what was last freed, which might be an earlier, right output."""
        self.arrays.upload(np.full(size, FILL, np.uint8))

    def collect(self, writable: Sequence[str]) -> tuple[Tensors, tuple[str, ...]]:
        """What the writable tensors hold now, and the damage to all else."""
        after = self._cut(self.arrays.download(self.memory))
        written = {}
        for name in writable:
            now = self._bits(self.before, name)[...] = self._bits(after, name).copy()
            written[name] = Tensor(self.feeds[name].dtype, now.shape, now.reshape(-1).view(np.uint8))
        return written, tuple(self._damage(after))

    def _damage(self, after: dict[str, Bytes]) -> Iterator[str]:
        for buffer, image in after.items():
            if np.array_equal(image, self.before[buffer]):
                continue
            names = [name for name, view in self.views.items() if view.buffer == buffer]
            for name in names:
                was, now = self._bits(self.before, name), self._bits(after, name)
                if not np.array_equal(was, now):
                    was[...] = now
                    yield f"changed its input {name}"
            if not np.array_equal(image, self.before[buffer]):
                yield f"wrote outside the buffer of {' and '.join(names)}"
