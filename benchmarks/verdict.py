"""Times `assert_attention_close` on the CUDA tensors of an 8k prefill, beside the pack's own time."""

import contextlib
from unittest import mock

import torch
from pack import HEADS, KV_HEADS, SIZE, milliseconds, problem_of

from gqa_harness.testing import assert_attention_close, make_inputs
from gqa_references import engines, transfer
from gqa_references.cuda.launch import DeviceProblem


def main() -> None:
    sizes = {"heads": HEADS, "kv_heads": KV_HEADS, "head_size": SIZE, "queries": 8192}
    qkv = make_inputs(**sizes, dtype=torch.float16, device="cuda")
    out = torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)
    pack = milliseconds(DeviceProblem(engines.resolve("cuda").pack, problem_of(*qkv, paged=False)).run)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\nthe pack: {pack:.1f} ms")

    def right() -> None:
        assert_attention_close(out, *qkv)

    def wrong() -> None:
        with contextlib.suppress(AssertionError):
            assert_attention_close(out, *qkv, scale=0.1)

    for place, stays in ("the GPU", transfer.stays), ("the host", lambda _: False):
        for work in right, wrong:
            with mock.patch.object(transfer, "stays", stays):
                taken = milliseconds(work)
            print(f"{work.__name__}, judged on {place}: {taken:.1f} ms ({taken / pack:.2f}x)", flush=True)


if __name__ == "__main__":
    main()
