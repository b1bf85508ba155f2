"""Every command, on cases of the standard operator."""

import json
import random
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from onnx import parser

from gqa_harness.case_files.entry import Entry
from gqa_harness.cases.schema import Case
from gqa_harness.errors import UserError
from gqa_harness.faults import FAULTS
from gqa_harness.fuzzing.shrink import Bench, shrink
from gqa_harness.importing import cases_of
from gqa_harness.operators import OPERATORS
from gqa_harness.operators.base import Hints
from gqa_harness.report.features import by_feature
from gqa_harness.report.table import tabulate
from gqa_harness.trials.audit import Seeded
from gqa_harness.trials.results import CaseInfo, ProviderInfo, Run
from gqa_harness.trials.runner import Trial

BLOCK = """dtype: float32, attributes: {is_causal: 1}, graph: {rotary: true}, past: [0, 7],
    cache: {mode: static, scatter: linear, shared: true}, inputs: {attn_mask: {dtype: bool}},
    steps: [{new: [4, 4]}, {new: [1, 1]}]"""
# What torch.onnx.export makes of a transformers layer. The cache and the repeat of K and V lie outside.
TORCH_EXPORT = """
<ir_version: 10, opset_import: ["" : 23]>
layer (float[b, 9, s, 64] q, float[b, 9, t, 64] k, float[b, 9, t, 64] v, bool[b, 1, s, t] hidden) => (float[b, 9, s, 64] y) {
    mask = Not(hidden)
    y = Attention<is_causal = 0, qk_matmul_output_mode = 0, scale = 0.125, softcap = 0.0>(q, k, v, mask)
}"""  # noqa: E501


def imported(model, tmp_path, **hints):
    (tmp_path / "layer.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    (case,) = cases_of(tmp_path / "layer.onnx", None, Hints(**hints))
    return Entry.of(case)


def model_of(entry):
    return Trial(entry).step(0, None, frozenset()).job.model


def test_import_reads_an_export_of_torch(tmp_path, cpu):
    entry = imported(parser.parse_model(TORCH_EXPORT), tmp_path)
    case = entry.case
    assert (case.dtype, case.heads.query, case.heads.kv, case.heads.size) == ("float32", 9, 9, 64)
    assert (case.inputs["attn_mask"].dtype, case.inputs["attn_mask"].shape) == ("bool", (None, 1, None, None))
    assert [(at.rows, at.total) for at in entry.plan.steps] == [(37, 37), (5, 42), (1, 43), (1, 44), (1, 45)]
    assert "output_qk" not in entry.features
    assert Trial(entry).run(cpu).verdict == "pass"


@pytest.mark.parametrize(
    "keys",
    [
        "graph: {rank: 3}, heads: {query: 6, kv: 3, size: 16, value: 8}, attributes: {softcap: 3}",
        "dtype: float64, cache: {mode: none}, graph: {outputs: [present_key, present_value]}",
        "dtype: bfloat16, attributes: {left_window_size: 50, qk_matmul_output_mode: 3}",
        "cache: {mode: static, capacity: 64}, inputs: {attn_mask: {shape: [null, null]}}",
        "graph: {rotary: true}, heads: {rotary: 16}, attributes: {interleaved: 1}, "
        "inputs: {position_ids: null}",
        "graph: {rotary: true, rank: 3}, cache: {mode: static, scatter: linear, capacity: 40}",
        "graph: {rotary: true}, cache: {mode: static, scatter: circular, capacity: 8}, attributes: {axis: 1}",
        "cache: {mode: static, scatter: linear, capacity: 9}, "
        "inputs: {write_indices: null, nonpad_kv_seqlen: null}",
        "graph: {dims: literal}, past: [4, 4], inputs: {V: {dtype: float32}}",
    ],
)
def test_import_gives_back_the_nodes_that_a_case_built(load, tmp_path, keys):
    def nodes(model):
        graph = onnx.load_from_string(model).graph
        return [
            (node.op_type, list(node.input), list(node.output), list(node.attribute)) for node in graph.node
        ]

    original = load(f"{keys}, steps: [{{new: [5, 5]}}]")
    entry = imported(model_of(original), tmp_path)
    assert nodes(model_of(entry)) == nodes(model_of(original))
    assert (entry.case.dtype, entry.case.heads) == (original.case.dtype, original.case.heads)
    assert Trial(entry).run(Seeded(FAULTS[0])).verdict in ("pass", "wrong")  # every step keeps the contract


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("b, 9, ", "b, n, ", "how many query and KV heads"),
        (", 64]", ", h]", "give --head-size"),
        ("is_causal", "causal", "no such attribute"),
        (
            "Attention<",
            "com.microsoft.Attention<",
            "has no GroupQueryAttention, PagedAttention, Attention or MultiHeadAttention node",
        ),
    ],
)
def test_import_says_what_it_lacks(tmp_path, old, new, cause):
    text = TORCH_EXPORT.replace(old, new).replace(": 23]", ': 23, "com.microsoft" : 1]')
    with pytest.raises(UserError, match=cause):
        imported(parser.parse_model(text), tmp_path)


def test_an_exported_block_passes_until_its_inputs_change(load, cli, tmp_path):
    load(BLOCK)
    assert cli("export", "mine.yaml", "-o", "out")[0] == 0

    def reproduce():
        return subprocess.run([sys.executable, "out/reproduce.py"], capture_output=True, text=True)

    assert reproduce().returncode == 0
    steps = json.loads((tmp_path / "out/case.json").read_text())["steps"]
    indices = tmp_path / "out" / steps[1]["feeds"]["write_indices"][0]
    onnx.save_tensor(onnx.numpy_helper.from_array(np.zeros(2, np.int64)), indices)
    done = reproduce()
    assert done.returncode == 1
    assert "updated_key_cache" in done.stdout


def test_drawn_cases_keep_the_contract():
    rng, entries = random.Random(0), []
    for _ in range(150):
        settings = OPERATORS["Attention"].draw(rng)
        settings["graph"]["projections"] = False  # it is drawn whether or not the lengths allow it
        entries.append(Entry.of(Case.model_validate({"id": "drawn", "op": "Attention", **settings})))
    assert max(entry.plan.longest for entry in entries) > 8192
    assert max(entry.case.batch for entry in entries) >= 33
    for entry in (entry for entry in entries if entry.footprint < 2**22):
        assert not Trial(entry).step(0, None, frozenset()).invalid


def test_shrinking_keeps_only_what_a_fault_needs(load):
    entry = load(BLOCK.replace("is_causal: 1", "is_causal: 1, softcap: 2, softmax_precision: 1"))
    (fault,) = (each for each in FAULTS if each.says == "a boolean mask added as 0 and 1")
    bench = Bench(Seeded(fault), reference="numpy")
    shrunk, _ = shrink(bench, bench.attempt(entry), time.monotonic() + 60)
    case = shrunk.entry.case
    assert case.model_dump(exclude_defaults=True).keys() <= {"id", "op", "heads", "past", "steps", "inputs"}
    assert list(case.inputs) == ["attn_mask"]
    assert (case.batch, case.heads.query, shrunk.entry.plan.longest) <= (1, 1, 3)


def test_audit_names_the_case_that_catches_a_fault(load, cli):
    load(BLOCK)
    _, text = cli("audit", "mine.yaml")
    assert "write_indices ignored\n  float32  caught by mine\n" in text


def test_the_report_blames_the_feature_that_is_broken(attention_cases):
    (fault,) = (each for each in FAULTS if each.says == "a short mask padded as visible")
    entries = [entry for entry in attention_cases if entry.case.id.startswith("attention-decode[")]
    results = [Trial(entry, diagnose=False).run(Seeded(fault)) for entry in entries]
    cases = {entry.case.id: CaseInfo(features=sorted(entry.features)) for entry in entries}
    run = Run(providers=[ProviderInfo(name="seeded")], cases=cases, results=results)
    rows = by_feature(tabulate(run)).rows
    assert [name for name, (cell,) in rows.items() if cell.state == "suspect"] == ["short_mask"]
