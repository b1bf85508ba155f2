"""`kernel:MODULE:FUNCTION`, and the two PyTorch kernels that are built on it."""

from typing import Any

from ...errors import UserError
from ...models.job import Job
from ..backend import import_path
from ..base import Ran, Stopped
from ..choice import Choice
from ..hosted import Hosted
from ..worker.wire import Tensor, Tensors

SHIPPED = {"torch-sdpa": f"{__package__}.sdpa:sdpa", "torch-flex": f"{__package__}.flex:flex"}
# There is nothing in such a case that a plain function could get right or wrong.
BEYOND_A_KERNEL = {
    "rejection": "the operator's input checks are no part of a kernel",
    "output_qk": "a kernel returns no logits or weights",
}


class KernelProvider(Hosted):
    def run(self, job: Job, features: frozenset[str], first: bool) -> Ran:
        for feature, reason in BEYOND_A_KERNEL.items():
            if feature in features:
                raise Stopped("unsupported", reason)
        return super().run(job, features, first)

    def request(self, job: Job) -> tuple[dict[str, Any], Tensors]:
        header, tensors = super().request(job)
        return header, {"": tensors[""], **{name: Tensor.of(array) for name, array in job.inputs.items()}}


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
        config={"module": module, "function": function, "path": import_path()},
    )
