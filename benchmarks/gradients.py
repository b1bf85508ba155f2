"""Our judge of gradients beside three times the error of eager code, which is FlashAttention's rule.

Real activations need transformers, which downloads SmolLM2. On a GPU, PyTorch's backends there are tried too.
"""

import argparse
import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import sharpness
import specimens
import torch
from sharpness import FLASH, OURS, STRICT
from specimens import Gradients, Qkv
from torch import Tensor

from gqa_harness.testing import assert_attention_close
from gqa_references import engines

Rule = Callable[[Gradients], float]  # above 1 is wrong


def douts(out: Tensor) -> Iterator[tuple[str, Tensor]]:
    """In all but the first, the roundings are not independent. Only honest code gets those."""
    yield "normal", torch.randn_like(out)
    yield "ones", torch.ones_like(out)
    yield "the output", out / out.float().square().mean().sqrt().to(out.dtype)
    yield (
        "last token",
        torch.randn_like(out) * (torch.arange(out.shape[2], device=out.device) == out.shape[2] - 1)[:, None],
    )


def rules(qkv: Qkv, dout: Tensor) -> dict[str, Rule]:
    true = specimens.by_autograd(specimens.eager, *(x.double() for x in (*qkv, dout)))
    solved, solve = {}, engines.Keeping.run

    def once(engine: engines.Keeping, problem: object) -> object:
        if problem.dout is None:
            return solve(engine, problem)
        return solved.get(problem.arithmetic) or solved.setdefault(problem.arithmetic, solve(engine, problem))

    def ours(given: Gradients, *kinds: str) -> float:
        """The true output stands in, so that only the gradients count."""
        given = given | {"out": true["out"].to(dout.dtype)}
        with mock.patch.object(engines.Keeping, "run", once), contextlib.suppress(AssertionError):
            return assert_attention_close(
                q=qkv[0], k=qkv[1], v=qkv[2], dout=dout, **given, arithmetic=kinds, reference="numpy"
            ).ratio
        return torch.inf

    def errors(given: Gradients) -> Tensor:
        return torch.stack([(given[name] - true[name]).abs().max() for name in ("dq", "dk", "dv")])

    allowed = 3 * errors(specimens.by_autograd(specimens.eager, *qkv, dout)) + 1e-300
    return {
        OURS: ours,
        STRICT: lambda given: ours(given, "float32_logits"),
        FLASH: lambda given: float((errors(given) / allowed).max()),
    }


def honest(qkv: Qkv, dout: Tensor) -> Iterator[tuple[str, Gradients]]:
    yield "fused", specimens.fused_backward(*qkv, dout)
    for name, attention in (specimens.ROUNDING_LOGITS | sharpness.backends(qkv[0])).items():
        yield name, specimens.by_autograd(attention, *qkv, dout)


def measure(dtype: str, tensors: list[tuple[str, Qkv]], device: str) -> None:
    scores, worst = defaultdict[str, Counter[str]](Counter), defaultdict[str, float](float)
    for name, wide in tensors:
        qkv = tuple(x.to(device, getattr(torch, dtype)).contiguous() for x in wide)
        for kind, dout in douts(specimens.fused(*qkv)):
            judges = rules(qkv, dout)
            for kernel, given in honest(qkv, dout):
                scores[OURS]["honest calls"] += 1
                for rule in [
                    each for each in judges if each != STRICT or kernel not in specimens.ROUNDING_LOGITS
                ]:
                    try:
                        ratio = judges[rule](given)
                        objection = "false alarms" * (not ratio <= 1)
                    except ValueError:
                        ratio, objection = 0, "too dull"
                    if objection:
                        del judges[rule]  # it has caught nothing on these tensors
                        scores[rule][objection] += 1
                    else:
                        worst[rule] = max(worst[rule], ratio)
                    if rule != FLASH and (objection == "false alarms" or ratio > 0.85):
                        print(f"{ratio:.2f}: {rule}, {name}, dout {kind}, {kernel}", flush=True)
            for mistake in specimens.BACKWARD_MISTAKES if kind == "normal" else ():
                given = specimens.fused_backward(*qkv, dout, mistake=mistake)
                for rule, judge in judges.items():
                    scores[rule]["mistakes"] += judge(given) > 1
    print(
        f"{dtype}: {len(tensors)} inputs, each with 4 douts and {len(specimens.BACKWARD_MISTAKES)} mistakes"
    )
    for rule in (OURS, STRICT, FLASH):
        counts = (f"{n} {kind}," for kind, n in sorted(scores[rule].items()))
        print(f"  {rule}:", *counts, f"worst honest ratio {worst[rule]:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=2048, help="of the synthetic inputs")
    parser.add_argument(
        "--dtype", action="append", choices=sharpness.FINER, help="may be repeated; default: all"
    )
    parser.add_argument("--activations", type=Path, help="as for sharpness.py")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    tensors, device = list(sharpness.trials(args)), "cuda" if torch.cuda.is_available() else "cpu"
    with mock.patch("gqa_harness.testing.asserting._Check.explain", functools.partial(str, "")):
        for dtype in args.dtype or sharpness.FINER:
            measure(dtype, tensors, device)


if __name__ == "__main__":
    main()
