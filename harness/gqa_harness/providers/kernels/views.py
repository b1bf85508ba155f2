"""Where in memory each tensor of a call lies. docs/kernels.md describes the layouts."""

import math
from collections.abc import Mapping, Sequence

from gqa_references.problem import Array, unbroadcast

from ...worker.runtimes.kernel_memory import View

ACTIVATIONS = ("q", "k", "v", "new_k", "new_v", "out", "dout")  # the others are always contiguous
ALIGNED = 16  # elements; real views keep the alignment that vector loads need


def views_of(tensors: Mapping[str, Array], layout: str, latent: bool) -> dict[str, View]:
    """With `latent`, v is the first channels of k itself."""
    views = {name: View(name, 0, _strides(tensor.shape)) for name, tensor in tensors.items()}
    for turn, name in enumerate(ACTIVATIONS):
        if name in tensors:
            views[name] = _alone(name, tensors[name].shape, layout, turn)
    for name in "kv" if layout == "expanded" else ():
        own = unbroadcast(tensors[name]).shape
        views[name] = View(
            name, 0, [step * (size > 1) for step, size in zip(_strides(own), own, strict=True)]
        )
    if layout == "packed":
        views |= _packed(tensors) | (
            {} if latent or tensors["k"].ndim == 3 else _interleaved(tensors["k"], tensors["v"])
        )
    return views | ({"v": views["k"]} if latent else {})


def _strides(room: Sequence[int], order: Sequence[int] | None = None, step: int = 1) -> list[int]:
    """`order` lists the axes from the slowest to the fastest."""
    strides = [0] * len(room)
    for axis in reversed(order or range(len(room))):
        strides[axis], step = step, step * max(room[axis], 1)
    return strides


def _alone(name: str, shape: Sequence[int], layout: str, turn: int) -> View:
    """`turn` makes the tensors differ, so that none can be read with another's strides."""
    if layout in ("rows_first", "packed") and name in ("k", "v") and len(shape) == 4:
        return View(name, 0, _strides(shape, (0, 2, 1, 3)))
    if layout == "transposed" and name != "out":
        *outer, rows, channels = range(len(shape))
        return View(name, 0, _strides(shape, (*outer, channels, rows)))
    if layout in ("sliced", "spaced"):
        room = [*(size + 1 for size in shape[:-1]), shape[-1] + ALIGNED * (1 + turn % 3)]
        step = 1 if layout == "sliced" else 2 + turn % 2
        return View(name, ALIGNED * (1 + turn), _strides(room, step=step))
    return View(name, 0, _strides(shape))


def _packed(tensors: Mapping[str, Array]) -> dict[str, View]:
    """Each token's Q, K and V side by side, as one projection leaves them."""
    q = tensors["q"]
    widths = {"q": q.shape[1] * q.shape[-1]}
    for side in "kv":  # a pool of 4-bit codes is narrower than its new rows
        rows = tensors.get(f"new_{side}", tensors[side])
        widths[f"new_{side}"] = rows.shape[1] * rows.shape[-1]
    token, offset, views = sum(widths.values()), 0, {}
    # A padded or quantised q cannot share its buffer, and has gaps where K and V would be.
    shared = "new_k" in tensors and q.ndim == 3 and q.dtype == tensors["new_k"].dtype
    for name in (name for name in widths if name in tensors):
        shape = tensors[name].shape
        strides = [token, shape[2], 1] if len(shape) == 3 else [shape[2] * token, shape[3], token, 1]
        views[name] = View("q" if shared or name == "q" else "new_k", offset, strides)
        offset += widths[name]
    return views


def _interleaved(k: Array, v: Array) -> dict[str, View]:
    """One pool of (block, K or V, row, head, channel)."""
    sizes = math.prod(k.shape[1:]), math.prod(v.shape[1:])
    return {
        name: View("k", offset, [sum(sizes), *_strides(tensor.shape, (0, 2, 1, 3))[1:]])
        for name, tensor, offset in (("k", k, 0), ("v", v, sizes[0]))
    }
