"""`kernel:MODULE:FUNCTION`, and the two PyTorch kernels that are built on it."""

from dataclasses import replace
from typing import Any

import numpy as np

from gqa_references import ContractError
from gqa_references.problem import Array

from ...cases.features import FEATURES
from ...cases.traits import WAIVED
from ...errors import UserError
from ...jobs.job import Job
from ...judge.outcome import Ran, Stopped
from ...kernel import ARGUMENTS
from ...operators.base import exact_outputs
from ...worker.protocol import Request
from ...worker.wire import Tensor
from ..base import Identity
from ..choice import Choice
from ..hosted import Hosted
from .adapter import Adapter

SHIPPED = {"torch-sdpa": f"{__package__}.sdpa:sdpa", "torch-flex": f"{__package__}.flex:flex"}
# There is nothing in such a case that a plain function could get right or wrong.
BEYOND_A_KERNEL = {
    "rejection": "the operator's input checks are no part of a kernel",
    "output_qk": "a kernel returns no logits or weights",
    "empty_rows": "a kernel is promised that each query sees a key",
    "negative_offset": "a kernel is promised that each query sees a key",
    "value_type": "a kernel's q, k and v have one type",
    "softmax_precision": "a kernel is not told a type for its softmax",
}
# No declaration offers these, and the harness cannot supply them.
UNDECLARABLE = {"float64", "mask", "window_right", "query_offsets", "value_size"}
# What every kernel is tested on, and what it is tested on if it declares a feature of another name.
ALWAYS = {"gqa", "attention", "is_causal", "prompt", "chunk", "decode", "no_cache", "scale"}
IMPLIED = {"smooth_softmax": "sink", "shared_blocks": "paged"}


class KernelProvider(Hosted):
    def start(self) -> Identity:
        identity = super().start()
        declared = self.declared = frozenset(self.description["declared"])
        # The harness reads the operator's inputs, so a kernel has no such ground for a refusal.
        self.traits = frozenset(WAIVED) | ({"masks_unmapped"} if "unmapped_blocks" in declared else set())
        tested = ALWAYS | declared | {name for name, needs in IMPLIED.items() if needs in declared}
        declined = {*BEYOND_A_KERNEL, *UNDECLARABLE, "graph_capture", "smooth_softmax"}
        declined |= ARGUMENTS.keys() - {"batch", "paged", "unmapped_blocks"}
        details = {
            "declared": ", ".join(name for name in FEATURES if name in declared),
            "computed by the harness": ", ".join(name for name in FEATURES if name not in tested | declined),
        }
        return replace(identity, details=details | identity.details)

    def declines(self, op: str, features: frozenset[str]) -> str | None:
        reasons = (reason for feature, reason in BEYOND_A_KERNEL.items() if feature in features)
        return next(reasons, None) or super().declines(op, features)

    def run(self, job: Job, features: frozenset[str], first: bool) -> Ran:
        if not self.description:
            self.start()
        damaged: set[str] = set()

        def call(arguments: dict[str, Any]) -> Array:
            ran = self.client.run(_request(arguments))
            damaged.update(ran.damaged)
            return ran.outputs["output"]

        adapter = Adapter(self.declared, call)
        try:
            outputs = exact_outputs(job.call.expected(adapter))
        except ContractError as error:
            raise Stopped("unsupported", f"the inputs have no meaning for a kernel: {error}") from None
        supplied = adapter.supplied | ({"paging"} if "paged" in features - self.declared else set())
        label = f"{self.config['function']}; harness: {', '.join(sorted(supplied))}"
        return Ran(outputs, label, tuple(sorted(damaged)))


def _request(arguments: dict[str, Any]) -> Request:
    q, v = arguments["q"], arguments["v"]
    feeds = {name: Tensor.of(value) for name, value in arguments.items() if isinstance(value, np.ndarray)}
    return Request(
        first=True,  # a function keeps nothing between calls
        feeds=feeds,
        attributes={name: value for name, value in arguments.items() if name not in feeds},
        outputs={"output": (q.dtype.name, [*q.shape[:3], v.shape[3]])},
    )


def create(choice: Choice) -> Hosted:
    module, _, function = SHIPPED.get(choice.kind, choice.variant).partition(":")
    if not (module and function):
        raise UserError(
            f"{choice.name}: name the module and the function, as in kernel:my_kernels:attention."
        )
    remedy = (
        "The module must be in the current folder or on PYTHONPATH, "
        "and the function must carry @gqa_harness.kernel.kernel(...)."
    )
    return KernelProvider(
        choice,
        family=choice.kind,
        runtime="kernel",
        remedy="Install it with: pip install torch" if choice.kind in SHIPPED else remedy,
        config={"module": module, "function": function},
    )
