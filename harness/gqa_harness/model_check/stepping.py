"""A whole model on a provider, one step after another."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..errors import UserError
from ..jobs.job import Job, OutputType
from ..judge.outcome import Ran, Stopped
from ..operators.base import Call
from ..providers.hosted import Hosted
from .feeding import Feeder, Feeds

# The runtimes that read external weights for a model that comes as bytes. The others get them inside it.
READ_WEIGHTS = ("ort", "ort_cuda", "ort_plugin", "openvino")


def hosting(provider: Hosted) -> Hosted:
    if provider.takes_models:
        return provider
    raise UserError(f"{provider.name} is one kernel, and cannot run a model")


def take_steps(
    provider: Hosted,
    feeder: Feeder,
    outputs: list[str],
    each: Callable[[int, Feeds, Ran], None],
    meanwhile: Callable[[], None] | None = None,
) -> None:
    """Hands each step to `each`, and keeps nothing of it but the caches. Raises Stopped.

    `meanwhile` is called while the worker loads the model.
    """
    model = feeder.model
    taps = model.judged
    data, loaded = model.serialise(outputs, embed=provider.runtime not in READ_WEIGHTS), b""
    host = {wire for tap in taps for role, wire in tap.inputs.items() if role in tap.operator.host_inputs}
    unknown = OutputType(np.dtype(np.void), None)
    feeder.rewind(on_cpu=provider.runtime == "ort")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for index in range(feeder.steps):
                feeds = feeder.feeds(index)
                job = Job(
                    call=Call(taps[0].operator, feeds, {}),
                    model=data,
                    feeds=feeds,
                    outputs=dict.fromkeys(outputs, unknown),
                    shared=feeder.shared,
                    in_place=tuple(feeder.shared.values()),
                    host=frozenset(host & feeds.keys()),
                    placed=tuple(tap.alias for tap in taps),
                )
                request = provider.request(job, first=False)
                # A provider may make another model for each shape, and has no room for the weights twice.
                first, loaded = request.model != loaded, request.model
                ran = provider.client.run(
                    replace(request, first=first, folder=str(model.folder), scratch=scratch),
                    meanwhile=None if index else meanwhile,
                )
                if missing := [name for name in (*outputs, *feeder.shared) if name not in ran.outputs]:
                    raise Stopped("unsupported", f"it did not return {missing[0]}")
                each(index, feeds, ran)
                feeder.advance(index, ran.outputs)
                del ran, job, request
        except Stopped as stop:
            names = {tap.alias: tap.name for tap in taps}
            message = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(stop))
            raise Stopped(stop.verdict, f"at step {index + 1} ({stop.verdict}): {message}") from None
