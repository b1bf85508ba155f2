"""Runs the case in this folder, and holds each output against a float64 result and its error bound.

Exit status: 0 if it passes, 125 if the runtime does not offer what it needs, anything else if it fails.
"""

import faulthandler
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

HERE = Path(__file__).parent
BFLOAT16, FLOAT8, INT4 = 16, 17, 2  # ONNX's numbers; an int4 cache is uint8
HELD_AS = {1: "f4", 3: "i1", 6: "i4", 7: "i8", 10: "f2", BFLOAT16: "u2", FLOAT8: "u1", INT4: "u1"}


class Tensor(NamedTuple):
    type: int
    array: Any  # bit patterns, where NumPy lacks the type


Step = dict[str, Any]  # an entry of `steps` in case.json
Tensors = dict[str, Tensor]


class Verdict(BaseException):
    """Ends the case. It is no Exception, as those are the runtime's refusals."""


def finish(verdict: str, message: str) -> NoReturn:
    raise Verdict(verdict, message)


def read(file: str) -> Tensor:
    """A TensorProto with raw data."""
    data, at = memoryview((HERE / file).read_bytes()), 0

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while True:
            byte, at = data[at], at + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    fields: dict[int, list[Any]] = {1: [], 9: [b""]}
    while at < len(data):
        key, value = varint(), varint()
        fields.setdefault(key >> 3, []).append(data[at : at + value] if key & 7 else value)
        at += value if key & 7 else 0
    return Tensor(fields[2][0], np.frombuffer(fields[9][-1], HELD_AS[fields[2][0]]).reshape(fields[1]))


def numbers(tensor: Tensor) -> Any:
    """The values, or the codes of a quantised cache."""
    x = tensor.array
    if tensor.type == BFLOAT16:
        return (x.astype("u4") << 16).view("f4")
    if tensor.type == FLOAT8:
        exponent, fraction = (x >> 3 & 15).astype("i4"), (x & 7).astype("f4")
        size = np.ldexp(fraction + 8 * (exponent > 0), np.maximum(exponent, 1) - 10)
        return np.where(x & 127 == 127, np.nan, np.where(x & 128, -size, size))
    if tensor.type == INT4:
        return np.stack([x & 15, x >> 4], -1).reshape(*x.shape[:-1], 2 * x.shape[-1]).astype("i1") - 8
    return x


@np.errstate(all="ignore")
def faults(name: str, tensor: Tensor, files: list[str]) -> list[str]:
    """Cells that are neither `at` nor `kept` are unspecified, and may hold anything."""
    expected, limits = read(files[0]), np.load(HERE / files[1])
    if (tensor.type, tensor.array.shape) != (expected.type, expected.array.shape):
        return [f"{name} has the type {tensor.type} and the shape {tensor.array.shape}, which are not due"]
    everything, at, due, bound = numbers(tensor), limits["at"], limits["due"], limits["bound"]
    seen, found = everything.reshape(-1)[at], []
    ratio = np.where(seen == due, 0, np.nan_to_num(np.abs(seen - due) / bound, nan=np.inf))
    if (ratio > 1).any():
        i = ratio.argmax()
        found.append(
            f"{name}: {(ratio > 1).sum()} of {ratio.size} values are out of bounds; worst at "
            f"{list(map(int, np.unravel_index(at[i], everything.shape)))}: "
            f"seen {seen[i]:.7g}, due {due[i]:.7g}, bound {bound[i]:.3g}"
        )
    before = numbers(expected)
    touched = limits["kept"] & (everything != before) & ~(np.isnan(everything) & np.isnan(before))
    if touched.any():
        first = np.argwhere(touched)[0].tolist()
        found.append(f"{name}: {touched.sum()} cells that had to stay were changed, the first at {first}")
    return found


def judge_error(case: dict[str, Any], step: Step, message: str) -> NoReturn:
    for verdict, pattern in case["errors"]:
        if re.search(pattern, message):
            finish(verdict, message)
    texts = step["refusal"]  # one of them, if a refusal is allowed; the empty text takes any
    if any(text in message for text in texts):
        finish("pass", f"refused: {message}")
    if texts and case["own_wording"]:
        finish("unsupported", f"refused in its own words, which may or may not mean {texts}: {message}")
    finish("refused", f"for another reason than {texts}: {message}" if texts else message)


def walk(case: dict[str, Any], runtime: Any) -> NoReturn:
    to_repeat: dict[int, Any] = {step["same_as"]: None for step in case["steps"]}
    for number, step in enumerate(case["steps"], 1):
        print(f"step {number} of {len(case['steps'])}", flush=True)
        feeds = {name: read(file) for name, file in step["feeds"].items()}
        faulthandler.dump_traceback_later(case["timeout"], exit=True)
        try:
            outputs = runtime.run(step, feeds)
        except Exception as error:
            judge_error(case, step, f"{type(error).__name__}: {error}")
        finally:
            faulthandler.cancel_dump_traceback_later()
        if step["invalid"]:
            finish("accepted", f"ran, although {step['invalid']}")
        if found := [line for name, due in step["due"].items() for line in faults(name, outputs[name], due)]:
            finish("wrong", "\n".join(found))
        if step["same_as"] or number in to_repeat:
            cells = [numbers(outputs[x]).flat[np.load(HERE / due[1])["at"]] for x, due in step["due"].items()]
            to_repeat[number] = cells
            if step["same_as"] and not all(map(np.array_equal, cells, to_repeat[step["same_as"]])):
                finish("wrong", f"the plain model differs from the case's own in step {step['same_as']}")
    finish("pass", "every specified value is within its bound")


def main(start: Callable[[dict[str, Any]], Any]) -> NoReturn:
    """`start` gives an object whose `run(step, feeds)` gives the outputs, or raises to refuse."""
    case, runtime = json.loads((HERE / "case.json").read_text(encoding="utf-8")), None
    try:
        if case["lacks"]:
            finish("unsupported", case["lacks"])
        walk(case, runtime := start(case))
    except Verdict as end:
        verdict, message = end.args
    if runtime and case["backend"] and verdict in ("pass", "wrong", "accepted"):
        # A pass needs one step on the pinned backend, and a failure needs its own step there.
        served = runtime.backends if verdict == "pass" else runtime.backends[-1:]
        if case["backend"] not in served:
            verdict, message = "unsupported", f"served by {served} ({verdict}), not by {case['backend']}"
    print(f"{verdict}: {message}".encode("ascii", "backslashreplace").decode(), flush=True)
    sys.exit({"pass": 0, "unsupported": 125}.get(verdict, 1))
