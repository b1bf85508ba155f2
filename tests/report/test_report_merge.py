import math

import pytest
from made_up import result, run_of

from gqa_harness.report.merge import merge, why_apart
from gqa_harness.report.table import tabulate
from gqa_harness.trials.results import CaseInfo, Element, Run


def verdicts(run):
    return {c.name: {row: r.verdict for row, r in c.results.items()} for c in tabulate(run).columns}


def test_parts_of_one_run_share_a_column():
    assert verdicts(merge([run_of(result("a")), run_of(result("b", "wrong"))])) == {
        "p": {"a": "pass", "b": "wrong"}
    }


def test_a_run_named_twice_counts_once():
    worst = [Element(where="w", seen=math.nan, due=0, bound=1)]
    runs = [run_of(result("a", "wrong", worst=worst, seconds=seconds)) for seconds in (1, 2)]
    assert verdicts(merge(runs)) == {"p": {"a": "wrong"}}


@pytest.mark.parametrize(
    ("other", "names"),
    [
        ({"device": "gpu"}, ["p (cpu)", "p (gpu)"]),
        ({"release": "2.0"}, ["p (1.0)", "p (2.0)"]),
        ({"seed": 7}, ["p (seed 0)", "p (seed 7)"]),
        ({}, ["p", "p #2"]),
    ],
)
def test_one_name_on_two_setups_keeps_both_results(other, names):
    merged = merge([run_of(result()), run_of(result(verdict="wrong"), **other)])
    assert verdicts(merged) == {names[0]: {"a": "pass"}, names[1]: {"a": "wrong"}}
    assert [column.typed for column in tabulate(merged).columns] == ["p", "p"]


def test_merging_in_steps_is_merging_at_once():
    runs = [
        run_of(result(), device="x", cases={"a": CaseInfo(yaml="one")}),
        run_of(
            result(verdict="crash"), device="y", seed=3, complete=False, cases={"a": CaseInfo(yaml="two")}
        ),
        run_of(result(verdict="wrong"), result(provider="q"), device="x", release="2.0", notes=["n"]),
    ]
    runs[2].cases = runs[0].cases
    whole = merge(runs)
    assert list(verdicts(whole)) == ["p (1.0, x)", "p (1.0, y)", "p (2.0)", "q"]
    assert merge([merge(runs[:2]), runs[2]]) == whole
    assert merge([runs[0], merge(runs[1:])]) == whole
    assert merge([whole]) == whole


def test_each_column_keeps_its_seed_start_and_completeness():
    merged = merge(
        [run_of(result(), started="2"), run_of(result(provider="q"), started="1", seed=5, complete=False)]
    )
    columns = tabulate(merged).columns
    assert [(c.origins[0].started, c.origins[0].seed, c.complete) for c in columns] == [
        ("2", 0, True),
        ("1", 5, False),
    ]
    assert not merged.complete


def test_an_id_with_two_meanings_keeps_both():
    cases = [CaseInfo(yaml="one", file="here"), CaseInfo(yaml="one", file="there"), CaseInfo(yaml="two")]
    merged = merge(
        [run_of(result(provider=name), cases={"a": case}) for name, case in zip("pqr", cases, strict=True)]
    )
    assert merged.cases == {"a": cases[0]}
    assert [r.definition for r in merged.results] == [None, None, cases[2]]


def test_a_repeated_id_or_an_unlisted_provider_hides_no_result():
    run = Run(providers=[], results=[result(verdict="wrong"), result(), result(verdict="crash")])
    assert verdicts(merge([run])) == {"p": {"a": "wrong", "a (2)": "pass", "a (3)": "crash"}}


def test_runs_that_differ_in_no_verdict_share_a_column_and_the_graver_result_stays():
    excused = run_of(result("a", "wrong", known=True), result("b", error_ratio=0.7))
    bare = run_of(result("a", "wrong", command="--no-known-failures"), result("b", error_ratio=0.2))
    for merged in merge([excused, bare]), merge([bare, excused]):
        assert [(r.provider, r.fails_run, r.error_ratio) for r in merged.results] == [
            ("p", True, None),
            ("p", False, 0.7),
        ]
        assert "whether 1 result should fail" in merged.notes[0]


def test_a_numbered_column_says_why_it_stands_apart():
    columns = tabulate(merge([run_of(result()), run_of(result(verdict="wrong"))])).columns
    assert [why_apart(column, columns) for column in columns] == [
        "",
        "Differs from p in the verdict of 1 case, such as a",
    ]
