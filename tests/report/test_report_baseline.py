import argparse
import re

import pytest
from made_up import AWKWARD, result, run_of

from gqa_harness.commands import report
from gqa_harness.errors import UserError
from gqa_harness.report import files, markdown
from gqa_harness.report.baseline import compare
from gqa_harness.report.merge import merge
from gqa_harness.trials.results import FAILING


def changes(now, then):
    found = compare(now, then).changes
    return {kind: [(c.case, c.provider) for c in found[kind]] for kind in found if found[kind]}


@pytest.fixture
def command(tmp_path):
    """Runs `gqa-harness report` on runs, and gives its exit status."""

    def call(*arguments):
        words = []
        for number, argument in enumerate(arguments):
            if not isinstance(argument, str):
                files.write(argument, tmp_path / str(number))
                argument = str(tmp_path / str(number) / "results.json")
            words.append(argument)
        parser = argparse.ArgumentParser()
        report.add_arguments(parser)
        return report.main(parser.parse_args([*words, "-o", str(tmp_path / "out")]))

    return call


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        *(({}, {"verdict": verdict}, ["regressed"]) for verdict in FAILING),
        ({}, {"verdict": "wrong", "known": True}, ["regressed"]),
        ({}, {"verdict": "wrong", "advisory": True}, ["advisory"]),
        ({}, {"verdict": "unsupported"}, ["lost"]),
        ({}, None, ["missing"]),
        ({"kernel": "kernel"}, {"kernel": "function body"}, ["backend", "expanded"]),
        ({"kernel": "kernel", "verdict": "wrong"}, {"kernel": "function body"}, ["backend", "hidden"]),
        ({"kernel": "function body", "verdict": "wrong"}, {"kernel": "function body"}, ["fixed"]),
        ({}, {"warning": "dull"}, ["weakened"]),
        ({"verdict": "wrong"}, {"warning": "dull"}, ["hidden"]),
        ({"verdict": "unsupported"}, {"warning": "dull"}, []),
        ({"verdict": "wrong", "known": True}, {"verdict": "wrong"}, ["different"]),
        ({"verdict": "wrong", "known": True}, {"verdict": "crash"}, ["different"]),
        (None, {"verdict": "wrong", "known": True}, ["failing"]),
        ({}, {}, []),
        (None, {}, []),
        (None, {"verdict": "crash"}, ["failing"]),
        ({"verdict": "unsupported"}, {"verdict": "crash"}, ["failing"]),
        ({"verdict": "unsupported"}, {}, ["gained"]),
        ({"verdict": "wrong"}, {}, ["fixed"]),
        ({"verdict": "wrong"}, {"verdict": "wrong"}, ["still"]),
        ({"verdict": "wrong"}, {"verdict": "crash"}, ["different"]),
        ({"verdict": "wrong"}, {"verdict": "unsupported"}, ["hidden"]),
        ({"verdict": "wrong"}, None, ["hidden"]),
        ({"kernel": "xqa"}, {"kernel": "flash"}, ["backend"]),
        ({"kernel": "xqa"}, {"kernel": "flash", "verdict": "wrong"}, ["regressed", "backend"]),
        ({"kernel": "xqa"}, {"verdict": "crash"}, ["regressed"]),
    ],
    ids=str,
)
def test_kinds_of_change_and_exit_status(command, before, after, kinds):
    then, now = (run_of(result("b"), *([] if side is None else [result(**side)])) for side in (before, after))
    assert changes(now, then) == {kind: [("a", "p")] for kind in kinds}
    worse = bool({"regressed", "lost", "expanded", "weakened"} & set(kinds))
    worse |= kinds == ["failing"] and not after.get("known")
    worse |= kinds == ["different"] and before.get("known", False)
    assert command(now, "--baseline", then) == worse
    assert compare(now, then).headline.startswith("No regressions") != worse
    assert command(now, "--baseline", then, "--strict") == (worse or "missing" in kinds)


def test_a_run_that_was_cut_short_or_proved_nothing_is_no_success(command, tmp_path):
    skips = run_of(result(verdict="unsupported"))
    for now, then, status, heading in (
        (run_of(result(), complete=False), run_of(result()), 1, "The run was cut short"),
        (skips, skips, 5, "No regressions (unproven)"),
        (run_of(result(verdict="wrong")), skips, 1, "1 new failure"),
    ):
        assert command(now, "--baseline", then) == status
        assert (tmp_path / "out/summary.md").read_text().startswith(f"## gqa-harness: {heading}\n")
        assert f'<h1 class="{"bad" * (status == 1)}">' in (tmp_path / "out/index.html").read_text("utf-8")


def test_each_device_is_compared_with_itself_across_releases():
    then = merge([run_of(result(), device="x"), run_of(result(verdict="wrong"), device="y")])
    now = merge([run_of(result(verdict="wrong"), device=device, release="2.0") for device in "yx"])
    assert changes(now, then) == {"regressed": [("a", "p (x)")], "still": [("a", "p (y)")]}
    assert compare(now, then).notes == ["p (y): 1.0 → 2.0", "p (x): 1.0 → 2.0"]


def test_a_baseline_spread_over_unlike_machines_hides_no_regression():
    then = merge([run_of(result("a"), device="x"), run_of(result("b"), device="y")])
    assert changes(run_of(result("a"), result("b", "wrong"), device="x"), then) == {"regressed": [("b", "p")]}
    assert changes(then, run_of(result("a"), result("b"))) == {}


def test_a_moved_pin_is_compared_and_an_added_one_is_not():
    pinned = result(verdict="wrong", provider="p@2")
    assert changes(run_of(pinned), run_of(result(provider="p@1"))) == {"regressed": [("a", "p@2")]}
    assert changes(run_of(pinned, result()), run_of(result())) == {"failing": [("a", "p@2")]}


def test_a_provider_that_vanished_is_shown():
    now, then = run_of(result()), run_of(result(), result(provider="q"))
    assert changes(now, then) == {"missing": [("a", "q")]}
    assert compare(now, then).headline == "No regressions, but 1 passing result lost"


def test_comparing_nothing_is_an_error(command):
    with pytest.raises(UserError, match="same --provider"):
        command(run_of(result()), "--baseline", run_of(result(provider="q")))
    with pytest.raises(UserError, match="--baseline"):
        command(run_of(result()), "--strict")


def test_the_command_merges_and_failures_alone_do_not_fail_it(command, tmp_path):
    assert command(run_of(result()), run_of(result(verdict="wrong", provider="q"))) == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "index.html",
        "results.json",
        "summary.md",
    }
    assert [r.provider for r in files.read(tmp_path / "out").results] == ["p", "q"]


def test_the_summary_leads_with_changes_and_counts_unsupported_apart():
    now = run_of(result("a", "wrong"), result("b", "unsupported"), result("c"), complete=False)
    text = markdown.render(now, compare(now, run_of(result("a"), result("c", "crash"))))
    assert re.findall("^#+ (.*)", text, re.M)[:3] == [
        "gqa-harness: 1 regression",
        "Regressed (1)",
        "Fixed (1)",
    ]
    assert "| `p` (incomplete) | `1.0` | `cpu` | 1 | 1 | 0 | 0 | 1 | 0 |" in text


def test_the_summary_of_a_run_of_skips_claims_no_success():
    assert markdown.render(run_of(result(verdict="unsupported"))).startswith("## gqa-harness: Nothing passed")


def test_the_summary_of_many_failures_fits_a_comment():
    then, now = (
        run_of(*(result(f"{n}" * 99, v, message="m" * 999) for n in range(3000))) for v in ("pass", "wrong")
    )
    text = markdown.render(now, compare(now, then))
    assert len(text) < 65_536
    assert "2,985 more" in text


@pytest.mark.parametrize("text", [AWKWARD, "`` x\n\n# y ```", "x\\", "\\\\|x"])
def test_text_in_the_summary_stays_inside_its_code_span(text):
    def skeleton(word):
        fields = {"case": word, "provider": word, "kernel": word, "message": word}
        now = run_of(result(verdict="wrong", **fields), release=word, device=word, notes=[word])
        summary = markdown.render(now, compare(now, run_of(result(**fields))))
        summary = re.sub("#fault=[0-9a-f]+", "", summary)
        # As GitHub reads it: lines, then cells, then spans closed by as many backticks as opened them.
        cells = [re.split(r"(?<!\\)\|", line) for line in summary.splitlines()]
        return [[re.sub(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)", "", cell) for cell in line] for line in cells]

    assert skeleton(text) == skeleton("plain")
