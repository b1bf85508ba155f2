"""`tract`: Sonos's inference engine, on the CPU."""

from .choice import Choice
from .gaps import Gap
from .hosted import Hosted

SEEN = "<=0.23.9"
GAPS = (
    Gap({"nonpad_kv_seqlen"}, "nonpad_kv_seqlen input is not supported", whole=SEEN),
    Gap({"softcap"}, "softcap is not supported", whole=SEEN),
    Gap({"attention"}, "qk_matmul_output_mode is not supported"),  # also if the node leaves that output out
    Gap({"output_qk"}, "Wrong number of outputs"),
    Gap({"static_cache"}, r"Unimplemented\(TensorScatter\)"),
)


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="tract",
        runtime="tract",
        remedy="Install it with: pip install tract",
        traits=frozenset({"own_wording"}),
        gaps=GAPS,
        environment={"RUST_BACKTRACE": "0"},  # a backtrace would push the cause out of each message
        package="tract",
        oldest="0.23",
        lacks={"bfloat16": "tract has no bfloat16 tensors"},
        standard_only=True,
    )
