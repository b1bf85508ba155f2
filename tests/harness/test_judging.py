"""The bound raises no false alarm, nothing wrong slips past the comparison, and a diagnosis is earned."""

from dataclasses import replace

import numpy as np
import pytest

from gqa_harness.case_files import catalogue
from gqa_harness.faults import FAULTS
from gqa_harness.faults.fault import Fault
from gqa_harness.judge.compare import compare
from gqa_harness.judge.expected import Expected
from gqa_harness.judge.outcome import Ran
from gqa_harness.judge.verdict import Judge
from gqa_harness.operators.base import exact_outputs
from gqa_harness.trials.audit import Seeded
from gqa_harness.trials.runner import Trial
from gqa_references import codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Bounded

BY_NAME = {fault.says: fault for fault in FAULTS}


class Honest(NumpyEngine):
    """An unfused kernel that rounds everything to the activation type, except its sums."""

    def run(self, problem):
        self.dtype = problem.query.dtype
        return super().run(problem)

    def round(self, x):
        return codes.unpack(codes.pack(x, self.dtype))

    def prepare(self, x, norm, rotary, precision):
        x = x.astype(np.float64)
        if norm:
            x = self.round(self.normalise(x, norm))
        if rotary and len(x):
            first, second = self.pairs(rotary)
            cos, sin = (
                table[rotary.positions, None].astype(np.float64) for table in (rotary.cos, rotary.sin)
            )
            a, b, r = x[..., first].copy(), x[..., second].copy(), self.round
            x[..., first], x[..., second] = r(r(a * cos) - r(b * sin)), r(r(b * cos) + r(a * sin))
        return Bounded(x, np.zeros_like(x))

    def read(self, pool, slots, head):
        return self.round(super().read(pool, slots, head))

    def product(self, problem, query, keys):
        return self.round(self.round(query * problem.scale) @ keys.T)

    def logits(self, problem, product, bias):
        return self.round(super().logits(problem, product, bias))

    def mix(self, weights, values):
        return self.round(weights) @ values


HONEST = Fault("none", Honest())


def case(bundled, name):
    return next(entry for entry in bundled if entry.case.id == name)


def test_an_honest_kernel_passes(bundled):
    entries = [entry for entry in bundled if not entry.case.expect and "long" not in entry.case.tags]
    # A regression may need more than this kernel has, such as logits beyond float16.
    sample = [
        entry for entry in entries[::211] if not entry.case.needs and "regression" not in entry.case.tags
    ]
    entries = [entry for entry in entries if entry.path.name in ("features.yaml", "numerics.yaml")] + sample
    results = [
        Trial(entry, diagnose=False).run(Seeded(HONEST))
        for entry in entries
        if entry.case.level == "required"
    ]
    assert [(result.case, result.error_ratio) for result in results if result.verdict != "pass"] == []
    assert max(result.error_ratio for result in results) > 0.5  # or the bound could be halved


@pytest.mark.parametrize("seed", range(2))
def test_a_new_key_whose_code_flips_is_one_source_of_noise(seed):
    """Rounding in rotary moves one int4 code. Counted as the noise of many keys, that reached 0.99."""

    class Fused(Honest):
        product, logits = NumpyEngine.product, NumpyEngine.logits

    sizes = "size_64-group_32-kv_2-batch_2-rows_1-past_8255"
    (entry,) = catalogue.select(
        f"sized-decode[float16-int4_cache-per_channel_scales-{sizes}-separate-rotated]"
    )
    result = Trial(entry, seed).run(Seeded(Fault("none", Fused()), frozenset({"float32_logits"})))
    assert result.error_ratio < 0.6


class Tampered(Seeded):
    def __init__(self, change):
        super().__init__(Fault("none", NumpyEngine()))
        self.change = change

    def run(self, task):
        ran = super().run(task)
        outputs = {name: array.copy() for name, array in ran.outputs.items()}
        self.change(outputs)
        return replace(ran, outputs=outputs)


class Unsteady(Tampered):
    """Tampers only with the model that computes its total."""

    def run(self, task):
        runner = Tampered if task.case.source_of("total_sequence_length") != "feed" else Seeded
        return runner.run(self, task)


def put(name, index, value):
    return lambda outputs: outputs[name].__setitem__(index, value)


def one_ulp(name, index):
    return lambda outputs: (
        outputs[name].view(np.uint16).__setitem__(index, outputs[name].view(np.uint16)[index] ^ 1)
    )


@pytest.mark.parametrize(
    ("name", "change", "step", "says"),
    [
        ("ragged", put("output", (1, -1, 70), np.nan), 1, "batch 1, token 16, head 1, channel 6: seen nan"),
        ("ragged", put("output", (0, 0, 0), np.inf), 1, "seen inf"),
        ("ragged", one_ulp("present_key", (0, 1, 8, 3)), 1, "present_key: 1 of"),
        ("ragged", lambda outputs: outputs.pop("present_value"), 1, "present_value is missing"),
        (
            "ragged",
            lambda outputs: outputs.update(output=outputs["output"][:1]),
            1,
            "where float16[3, 17, 256] is due",
        ),
        (
            "ragged",
            lambda outputs: outputs.update(output=outputs["output"].astype("f4")),
            1,
            "output is float32",
        ),
        ("empty-kv", one_ulp("present_value", (0, 0, 2, 0)), 1, "had to stay"),
        ("paged", one_ulp("value_cache_out", (0, 15, 1, 63)), 1, "block 0, row 15, head 1, channel 63"),
        ("paged", put("output", (18, 0), 9), 1, "batch 1, token 1, head 0"),
        ("logits-output", put("output_qk", (0, 0, 0, 5), 1e-3), 1, "token 0, head 0, key 5"),
        ("int8", lambda outputs: outputs["present_value"].__ixor__(1), 1, "(codes)"),
    ],
)
def test_one_wrong_cell_is_found_and_not_misnamed(bundled, name, change, step, says):
    result = Trial(case(bundled, f"{name}[float16]")).run(Tampered(change))
    assert (result.verdict, result.step, result.diagnosis) == ("wrong", step, "")
    assert says in result.message


def test_a_bound_of_minus_zero_hides_no_error():
    due = np.ones((1, 1, 4))
    expected = Expected.computed("output", ("token", "head", "channel"), "float64", due, -0.0 * due, heads=1)
    assert [compare({"o": expected}, {"o": seen}).ratio for seen in (due, 2 * due)] == [0, np.inf]


def test_unspecified_cells_may_hold_anything(bundled):
    def scribble(outputs):
        outputs["output"][2, 1:] = np.nan
        outputs["present_key"][2, :, 3:] = outputs["present_value"][0, :, 11:] = np.nan

    assert Trial(case(bundled, "ragged[float16]")).run(Tampered(scribble)).verdict == "pass"


@pytest.mark.parametrize(
    ("says", "name", "step"),
    [
        ("softcap ignored", "softcap[bfloat16]", 1),
        ("a window one key too wide", "window[float16]", 1),
        ("rotary positions that leave out the past", "rotary[float32]", 2),
        ("the lengths of the step before", "shared[float16]", 2),
        ("the halves of each int4 byte swapped", "paged-int4[float16]", 1),
    ],
)
def test_a_failure_is_named_at_its_first_bad_step(bundled, says, name, step):
    result = Trial(case(bundled, name)).run(Seeded(BY_NAME[says]))
    assert (result.verdict, result.step) == ("wrong", step)
    assert result.diagnosis.startswith(f"matches the reference with {says}")


def test_nan_is_named_only_where_a_fault_puts_it(bundled, monkeypatch):
    class FirstToken(NumpyEngine):
        def run(self, problem):
            solution = super().run(problem)
            solution.output.expected[0] = np.nan
            return solution

    monkeypatch.setattr(
        "gqa_harness.diagnosing.diagnosis.FAULTS", [Fault("NaN in the first token", FirstToken())]
    )
    trial = Trial(case(bundled, "ragged[float16]"))
    assert trial.run(Tampered(put("output", (0, 0), np.nan))).diagnosis.endswith("NaN in the first token")
    for index, value in ((0, 0, 0), np.nan), ((0, slice(2)), np.nan), ((0, 0), np.inf):
        assert "matches" not in trial.run(Tampered(put("output", index, value))).diagnosis


@pytest.mark.parametrize(
    ("kernels", "verdict"),
    [(["XQA"] * 4, "pass"), (["MATH", "MATH", "XQA", "XQA"], "pass"), (["MATH"] * 4, "unsupported")],
)
def test_a_pinned_backend_must_have_served(bundled, kernels, verdict):
    class Pinned(Seeded):
        pinned_backend, served = "XQA", iter(kernels)

        def run(self, task):
            return replace(super().run(task), backend=next(self.served))

    assert Trial(case(bundled, "plain[float16]")).run(Pinned(HONEST)).verdict == verdict


def test_providers_share_a_reference_until_their_caches_differ(bundled, monkeypatch):
    runs = []
    monkeypatch.setattr("gqa_references.engines._load", lambda name: runs.append(name) or NumpyEngine())
    trial = Trial(case(bundled, "plain[float16]"), shared=True)
    assert [trial.run(Seeded(HONEST)).verdict for _ in range(3)] == ["pass"] * 3
    assert len(runs) == len(trial.entry.plan.steps)


@pytest.mark.parametrize("name", ["output", "present_key"])
def test_a_last_bit_that_differs_from_the_plain_model_is_wrong(write, name):
    loose, strict = catalogue.load(write("""
        attributes: {do_rotary: 1}
        inputs: {total_sequence_length: {source: computed}}
        data: {values: positive}
        steps: [{new: [4]}]
        cases: [{id: loose}, {id: strict, graph: {same_as_plain: true}}]
    """))  # fmt: skip
    nudged = Unsteady(one_ulp(name, (0, 1, 3) if name == "output" else (0, 1, 3, 0)))
    assert Trial(loose).run(nudged).verdict == "pass"
    assert Trial(strict).run(Unsteady(lambda _: None)).verdict == "pass"
    result = Trial(strict).run(nudged)
    assert (result.verdict, result.step) == ("wrong", 1)
    assert f"differs from the case's own (due)\n{name}: 1 of" in result.message


@pytest.mark.parametrize(
    ("rows", "verdict"), [(8, "pass"), (3, "pass"), (9, "pass"), (2, "wrong"), (7, "wrong")]
)
@pytest.mark.parametrize("spoilt", [False, True])
def test_a_present_may_have_the_capacity_or_a_length_of_the_schemas(write, rows, verdict, spoilt):
    keys = "past: [2], steps: [{new: [1]}], cache: {mode: static, capacity: 8}"
    (entry,) = catalogue.load(write(f"cases: [{{id: a, {keys}}}]"))
    step = Trial(entry).step(0, None, frozenset())
    outputs = exact_outputs(step.expected)
    for name in "present_key", "present_value":
        outputs[name] = np.pad(outputs[name], [(0, 0), (0, 0), (0, 1), (0, 0)])[:, :, :rows]
    outputs["present_key"][0, 0, 1, 0] += spoilt
    (judge := Judge()).add(step.demand(), Ran(outputs))
    assert judge.conclude().verdict == ("wrong" if spoilt else verdict)
