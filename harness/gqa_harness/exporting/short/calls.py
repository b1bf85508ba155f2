"""How a short script makes one call of a kernel."""

import math

import numpy as np

from ...judge.outcome import Ran, Stopped
from ...judge.verdict import Demand, Judge
from ...providers.kernels.provider import KernelProvider
from ...trials.prepared_step import PreparedStep
from ...worker.protocol import Request
from ..kernel_calls import calls_of
from . import adapters, python_source
from .claims import Claim, NotShort, claim_of

# A tensor of each kind with the same numbers and other strides
RESTRIDED = {
    "numpy": "np.ndarray(x.shape, x.dtype, np.zeros(size, x.dtype), 0, np.multiply(strides, x.itemsize))",
    "torch": "x.new_zeros(size).as_strided(x.shape, strides)",
}


def failing_call(provider: KernelProvider, step: PreparedStep) -> tuple[Request, Claim]:
    """A step is several calls if the kernel takes no batch."""
    for request, expected in calls_of(provider, step):
        outcome: Ran | Stopped
        try:
            outcome = provider.client.run(request, provider.gap_patterns(step.task.features))
        except Stopped as stopped:
            if stopped.verdict == "unsupported":
                continue
            outcome = stopped
        judge, demand = Judge(), Demand(number=1, expected=expected.copy)
        if not judge.add(demand, outcome):
            return request, claim_of(demand, outcome, judge.conclude())
    raise NotShort("no single call of the kernel fails")


def source(provider: KernelProvider, request: Request, width: int) -> list[str]:
    """Lines that define `run()`."""
    module, function = provider.config["module"], provider.config["function"]
    if module.startswith("."):
        definition = adapters.source_of(module.rpartition(".")[2], function)
        definition = adapters.folded(definition) if width > python_source.WIDTH else definition
    else:
        definition, function = (
            [
                python_source.CURRENT_FOLDER,
                f"kernel = getattr(importlib.import_module({module!r}), {function!r})",
            ],
            "kernel",
        )
    feeds = {name: tensor.array() for name, tensor in request.feeds.items()}
    keywords = provider.description["details"] | request.attributes["keywords"]
    arguments = [f"{name}=" * (name not in ("q", "k", "v")) + f"feeds[{name!r}]" for name in feeds]
    arguments += [f"**{keywords!r}"]
    spelled = [f"{name!r}: {python_source.spell(feed)}" for name, feed in feeds.items()]
    wanted = [name for name in request.outputs if name.startswith("d")]
    by_autograd = bool(wanted) and "autograd" in provider.declared
    names = ["output", *["lse"] * ("lse" in request.outputs)]
    several = len(names) > 1 or (wanted and not by_autograd)
    results = f"dict(zip({names}, result))" if several else "{'output': result}"
    before, after = [], []
    if by_autograd:
        arguments.remove("dout=feeds['dout']")
        before = [f"    leaves = [feeds[name[1:]].requires_grad_() for name in {wanted}]"]
        output = "result[0]" if several else "result"
        after = [f"    found = torch.autograd.grad({output}, leaves, feeds['dout'], materialize_grads=True)"]
        results += f" | dict(zip({wanted}, found))"
    elif wanted:
        results += " | result[-1]"
    on_gpu = provider.description["arrays"] == "cuda"
    return [
        *(["import ml_dtypes"] if any(feed.dtype.kind == "V" for feed in feeds.values()) else []),
        *definition,
        "",
        *python_source.listed("feeds = {", spelled, "}", width),
        *_as_given(request, provider.description["arrays"]),
        "def run():",
        *before,
        f"    result = {function}({', '.join(arguments)})",
        *after,
        *(["    torch.cuda.synchronize()  # or a fault of the device would go unseen"] * on_gpu),
        f"    return feeds | {results}",
    ]


def _as_given(request: Request, arrays: str) -> list[str]:
    """Lines that give the feeds the kernel's kind of tensor, and the strides that they had."""
    lines, views, spaced = [], request.attributes["views"], {}
    if arrays != "numpy":
        tensor = f"torch.tensor(x.astype(float)).to({arrays!r}, getattr(torch, x.dtype.name))"
        lines += ["import torch", f"feeds = {{name: {tensor} for name, x in feeds.items()}}"]
    for name, feed in request.feeds.items():
        strides = list(views[name].strides)
        if strides != [math.prod(feed.shape[axis + 1 :]) for axis in range(len(strides))] and feed.data.size:
            spaced[name] = int(np.dot(feed.shape, strides)), strides
    if spaced:
        lines += [
            f"for name, (size, strides) in {spaced}.items():",
            f"    x = feeds[name]; feeds[name] = {RESTRIDED['numpy' if arrays == 'numpy' else 'torch']}",
            "    feeds[name][...] = x",
        ]
    if views["v"] == views["k"]:
        lines += [f"feeds['v'] = feeds['k'][..., :{request.feeds['v'].shape[-1]}]"]
    return lines
