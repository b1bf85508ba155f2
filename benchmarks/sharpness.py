"""Our judge beside the rules that FlashAttention, vLLM and ONNX Runtime test with, on the same tensors.

Real activations need transformers, which downloads SmolLM2. On a GPU, PyTorch's backends are tried too.
"""

import argparse
import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import specimens
import torch
from specimens import Attention, Qkv
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

from gqa_harness.testing import assert_attention_close

MODEL, LAYERS = "HuggingFaceTB/SmolLM2-135M-Instruct", (0, 1, 6, 15, 22, 29)
# The sizes of each fault, in percent for bfloat16. The finer types get finer faults.
SIZES = (0.5, 1, 2, 4, 8, 16)
FINER = {"bfloat16": 1, "float16": 8, "float32": 2**10}
# rtol and atol: those of tests/kernels/attention/test_flash_attn.py in vLLM, and of test_gqa.py and
# test_gqa_cpu.py in ONNX Runtime
VLLM = 1e-2, 1.5e-2
ORT = {"bfloat16": (5e-2, 1e-2), "float16": (5e-3, 5e-3), "float32": (1e-5, 1e-5)}
OURS, STRICT, FLASH = "ours", "ours, float32_logits", "FlashAttention"

Rule = Callable[[Tensor], bool]
Scores = dict[str, Counter[str]]


def real_activations(keys: int) -> dict[str, Qkv]:
    """Of each layer, on the licence's text."""
    import transformers

    kept = {}

    def keep(module: torch.nn.Module, q: Tensor, k: Tensor, v: Tensor, *_: object, **__: object) -> object:
        kept[f"layer {module.layer_idx}"] = q, k, v
        return specimens.eager(q, k, v).transpose(1, 2), None

    transformers.AttentionInterface.register("keep", keep)
    model = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32, attn_implementation="keep")
    text = (Path(__file__).parents[1] / "LICENSE").read_text(encoding="utf-8")
    with torch.no_grad():
        model(
            transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[:, :keys]
        )
    return kept


def sdpa(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    mask = causal_lower_right(q.shape[2], k.shape[2])
    if not q.is_cuda or backend != SDPBackend.FLASH_ATTENTION:
        mask = q.new_ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(k.shape[2] - q.shape[2])
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)


def backends(q: Tensor) -> dict[str, Attention]:
    names = ["MATH", "EFFICIENT_ATTENTION" if q.is_cuda else "FLASH_ATTENTION"]
    names += ["FLASH_ATTENTION", "CUDNN_ATTENTION"] * (q.is_cuda and q.itemsize == 2)
    return {name.lower(): functools.partial(sdpa, getattr(SDPBackend, name)) for name in names}


def rules(qkv: Qkv, dtype: str) -> dict[str, Rule]:
    """Whether each one calls an output wrong. Ours raise ValueError where a pass would prove nothing."""
    true = specimens.eager(*(x.double() for x in qkv))
    of_eager = (specimens.eager(*qkv) - true).abs().max()

    def ours(out: Tensor, *kinds: str) -> bool:
        try:
            assert_attention_close(out, *qkv, arithmetic=kinds, reference="cuda" if out.is_cuda else "auto")
        except AssertionError:
            return True
        return False

    return {
        OURS: ours,
        STRICT: lambda out: ours(out, "float32_logits"),
        FLASH: lambda out: bool((out - true).abs().max() > 2 * of_eager),
        "vLLM": lambda out: not torch.allclose(out.double(), true, *VLLM),
        "ONNX Runtime": lambda out: not torch.allclose(out.double(), true, *ORT[dtype]),
    }


def trials(args: argparse.Namespace) -> Iterator[tuple[str, Qkv]]:
    real = torch.load(args.activations) if args.activations else real_activations(1024)
    for name, (q, k, v) in [
        *specimens.inputs(args.keys),
        *((f"layer {n}", real[f"layer {n}"]) for n in LAYERS),
    ]:
        yield f"{name}, prompt", (q[:, :, :256], k[:, :, :256], v[:, :, :256])
        yield f"{name}, 8 queries", (q[:, :, -8:], k, v)
        yield f"{name}, decode", (q[:, :, -1:], k, v)


def trusted(judges: dict[str, Rule], qkv: Qkv, name: str, scores: Scores) -> dict[str, Rule]:
    """The rules that pass all honest code on these tensors. One that fails it too has caught nothing."""
    kept, honest = dict(judges), specimens.ROUNDING_LOGITS | specimens.FLOAT32_LOGITS | backends(qkv[0])
    for kernel, attention in honest.items():
        out = attention(*qkv)
        for rule, fails in list(kept.items()):
            if rule == STRICT and kernel in specimens.ROUNDING_LOGITS:
                continue
            try:
                objection = "false alarms" if fails(out) else ""
            except ValueError:
                objection = "too dull"
            if objection:
                del kept[rule]
                scores[rule][objection] += 1
                if rule in (OURS, STRICT):
                    print(f"{objection}: {rule}, {name}, {kernel}")
    return kept


def measure(dtype: str, tensors: list[tuple[str, Qkv]], device: str) -> None:
    scores: Scores = defaultdict(Counter)
    gains = defaultdict[str, list[float]](list)

    def count(kind: str, catchers: set[str]) -> None:
        for rule in catchers:
            scores[rule][kind] += 1
        for rule in {OURS, STRICT} - catchers if catchers - {OURS, STRICT} else ():
            scores[rule][f"{kind} that only a peer caught"] += 1

    for name, wide in tensors:
        qkv = tuple(x.to(device, getattr(torch, dtype)).contiguous() for x in wide)
        every = rules(qkv, dtype)
        judges = trusted(every, qkv, name, scores)
        for mistake in specimens.MISTAKES:
            out = specimens.mistaken(mistake, *qkv)
            count("mistakes", {rule for rule, fails in judges.items() if fails(out)})
        for fault in specimens.FAULTS:
            least = {}  # the smallest size that each rule catches; it is taken to catch the larger ones too
            for size in SIZES:
                out = specimens.faulty(fault, size / FINER[dtype], *qkv)
                least |= {rule: size for rule, fails in judges.items() if rule not in least and fails(out)}
                count("small faults", set(least))
            for rule in least.keys() if FLASH in least else ():
                gains[rule].append(least[FLASH] / least[rule])
    mistakes, small = len(specimens.MISTAKES), len(specimens.FAULTS) * len(SIZES)
    print(f"{dtype}: {len(tensors)} inputs, each with {mistakes} mistakes and {small} small faults")
    for rule in every:
        gain = statistics.geometric_mean(gains[rule]) if gains[rule] else 0
        print(f"  {rule}:", *(f"{n} {kind}," for kind, n in sorted(scores[rule].items())), f"gain {gain:.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=2048, help="of the synthetic inputs")
    parser.add_argument("--dtype", action="append", choices=FINER, help="may be repeated; default: all")
    parser.add_argument("--activations", type=Path, help="what real_activations() returns, from torch.save")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    tensors, device = list(trials(args)), "cuda" if torch.cuda.is_available() else "cpu"
    with mock.patch("gqa_harness.testing.asserting.cause_of", return_value=""):  # the verdict is all we need
        for dtype in args.dtype or FINER:
            measure(dtype, tensors, device)


if __name__ == "__main__":
    main()
