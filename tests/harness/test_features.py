"""The table of features, held against all that reads it."""

import dataclasses
import inspect
from pathlib import Path

from gqa_harness.features import DECLARATIONS, FEATURES, OPTIONS
from gqa_harness.testing import assert_attention_close
from gqa_references import Problem

PAGE = (Path(__file__).parents[2] / "docs/features.md").read_text("utf-8")
KINDS = {
    "keys": "a number of keys",
    "number": "a number",
    "heads": "(heads)",
    "table": "(batch, heads, new tokens, keys)",
}
# What every problem has, and what says how it is judged
CORE = {"query", "query_starts", "key_pool", "value_pool", "key_lengths", "block_table"}
CORE |= {"activation_type", "arithmetic"}


def test_every_field_of_a_problem_has_one_row():
    claimed = [name for row in FEATURES.values() for name in row.fields]
    assert sorted([*claimed, *CORE]) == sorted(field.name for field in dataclasses.fields(Problem))


def test_every_option_is_a_keyword_of_the_python_call():
    assert {option.name for option in OPTIONS.values()} <= {
        *inspect.signature(assert_attention_close).parameters
    }


def test_a_row_names_only_declarations():
    named = {name for row in (*FEATURES.values(), *DECLARATIONS.values()) for name in (*row.by, *row.needs)}
    assert named <= DECLARATIONS.keys()


def test_the_manual_has_the_line_of_each_row():
    def line(name, row):
        option = f" `{row.option.name}` | {KINDS[row.option.kind]} |" if row.option else ""
        return f"| `{name}` |{option} {row.means} |"

    rows = [text for text in PAGE.splitlines() if text.startswith("| `")]
    assert sorted(rows) == sorted(line(name, row) for name, row in FEATURES.items())
