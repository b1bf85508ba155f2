from itertools import combinations

from made_up import result, run_of

from gqa_harness.report.features import by_feature
from gqa_harness.report.table import tabulate
from gqa_harness.trials.results import CaseInfo

OPTIONS = ["rotary", "softcap", "window", "bias", "sink", "scale"]
GROUPS = [
    ["gqa", phase, *pair] for pair in combinations(OPTIONS, 2) for phase in ("prompt", "chunk", "decode")
]


def cells(judge, groups=GROUPS):
    """The feature table's column for a provider that gives `judge(features)` for each case."""
    cases = {str(number): CaseInfo(features=features) for number, features in enumerate(groups)}
    run = run_of(*(result(name, **judge(set(case.features))) for name, case in cases.items()), cases=cases)
    return {name: row[0] for name, row in by_feature(tabulate(run)).rows.items()}


def in_state(table, state):
    return {name for name, cell in table.items() if cell.state == state}


def test_a_broken_feature_stands_out_from_those_that_it_drags_along():
    table = cells(lambda used: {"verdict": "wrong" if "softcap" in used else "pass"})
    assert in_state(table, "suspect") == {"softcap"}
    assert next(iter(table)) == "softcap"
    assert (table["rotary"].state, table["rotary"].passed, table["rotary"].failed) == ("bystander", 12, 3)


def test_a_fault_that_needs_two_features_names_both():
    groups = [*GROUPS, ["gqa", "decode"]]  # decode now has more passes, so the blame goes to bias
    table = cells(lambda used: {"verdict": "wrong" if {"bias", "decode"} <= used else "pass"}, groups)
    assert in_state(table, "suspect") == {"bias"}
    assert table["decode"].state == "bystander"
    assert table["bias"].partners == ["decode"]


def test_a_known_fault_does_not_look_new_where_it_meets_a_new_one():
    table = cells(
        lambda used: {
            "verdict": "wrong" if used & {"rotary", "sink"} else "pass",
            "known": "sink" not in used,
        }
    )
    assert [(name, table[name].blamed) for name in list(table)[:2]] == [("sink", 15), ("rotary", 0)]
    assert in_state(table, "suspect") == {"rotary", "sink"}


def test_a_lone_failure_accuses_no_feature_and_clears_none():
    table = cells(lambda used: {"verdict": "crash" if used == set(GROUPS[0]) else "pass"})
    assert in_state(table, "suspect") == set()
    assert in_state(table, "wrong") == set(GROUPS[0])


def test_when_everything_fails_no_feature_is_singled_out():
    table = cells(lambda used: {"verdict": "crash"})
    assert {cell.state for cell in table.values()} == {"wrong", "untested"}


def test_right_unsupported_and_untested_differ():
    table = cells(
        lambda used: {"verdict": "unsupported" if "sink" in used and "rejection" not in used else "pass"},
        [*GROUPS, ["sink", "rejection"], ["from_a_later_release"]],
    )
    names = ["bias", "sink", "latent", "rejection", "from_a_later_release"]
    assert [table[name].state for name in names] == ["right", "unsupported", "untested", "right", "right"]
    assert (table["bias"].passed, table["bias"].unsupported) == (12, 3)


def test_a_feature_that_mostly_fails_is_not_cleared_by_a_suspect():
    groups = [*GROUPS, *[["latent", "softcap"]] * 22, *[["latent"]] * 2]
    table = cells(lambda used: {"verdict": "wrong" if "softcap" in used else "pass"}, groups)
    assert (table["softcap"].state, table["latent"].state) == ("suspect", "wrong")
