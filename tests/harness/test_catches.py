"""The five regressions, a crash and a hang, each put into a provider and caught by the bundled catalogue."""

import pytest

from gqa_harness.case_files.catalogue import BUNDLED

BACKEND = ("--provider", "backend:faulty_backend")
DECODES = "shared-memory-decode[size_*-float16-plain-query_4]"


@pytest.mark.parametrize(
    ("fault", "file", "case", "verdict", "says"),
    [
        ("rank-1-seqlens", "seqlens-shape", "legacy-seqlens-shape[1x1-*]", "refused", "this rank"),
        (
            "always-causal",
            "bidirectional",
            "bidirectional-steps[prompt-plain]",
            "wrong",
            "with causal=0 ignored",
        ),
        ("open-window", "bidirectional", "bidirectional-window", "accepted", "cannot have a local window"),
        ("no-minus-1", "block-table", "trailing-unmapped", "refused", "negative id"),
        (
            "write-block-0",
            "block-table",
            "bad-block-write",
            "wrong",
            "had to stay were changed\nworst at block 0",
        ),
    ],
)
def test_a_fault_is_caught(harness, fault, file, case, verdict, says):
    done = harness("run", BUNDLED / f"regressions/{file}.yaml", "--case", case, *BACKEND, FAULT=fault)
    assert done.status == 1
    assert {result["verdict"] for result in done.results.values()} == {verdict}
    assert says in done.text


@pytest.mark.parametrize(("fault", "verdict"), [("launch", "crash"), ("abort", "crash"), ("hang", "timeout")])
def test_a_lost_worker_costs_one_case(harness, fault, verdict):
    cases = ("--case", DECODES, "--case", "many-sequences[plain-block_size_16]", "--case", "shared")
    done = harness("run", *cases, *BACKEND, "--step-timeout", 5, FAULT=fault)
    failed = {case: result["verdict"] for case, result in done.results.items() if result["verdict"] != "pass"}
    assert failed == {"shared-memory-decode[size_256-float16-plain-query_4]": verdict}
    assert len(done.results) == 7


def test_the_same_cases_pass_without_a_fault(harness):
    files = [
        BUNDLED / f"regressions/{name}.yaml" for name in ("seqlens-shape", "bidirectional", "block-table")
    ]
    done = harness("run", *files, *BACKEND)
    assert done.status == 0
    for case, result in done.results.items():
        if "rejection" in done.run["cases"][case]["features"]:
            assert result["message"].startswith("refused"), result
        else:
            assert result["verdict"] == "pass", result


def test_a_failure_says_where_and_how_to_repeat_it(harness):
    case = "bidirectional-steps[prompt-plain]"
    first = harness("run", "--case", case, *BACKEND, "--seed", 7, FAULT="always-causal")
    for part in (
        "wrong at step 1",
        "output: ",
        "worst at batch 0, token ",
        ", head ",
        ", channel ",
        "seen ",
        "due ",
    ):
        assert part in first.text
    command = first.results[case]["command"]
    options = "--provider backend:faulty_backend --seed 7 --report-dir reports/repeat"
    assert command == f"gqa-harness run --case '{case}' {options}"
    assert f"repeat: {command}" in first.text
    ending = f"--provider backend:faulty_backend --seed=7 '{case}'"
    assert [text for _, text in first.results[case]["next"]] == [
        f"gqa-harness {verb} {ending}" for verb in ("fuzz", "export")
    ]
