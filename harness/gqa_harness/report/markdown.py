"""The summary for a pull request, in GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlencode

from ..trials.results import CaseResult, Run
from . import timings
from .baseline import KINDS, BaselineDiff, describe
from .causes import causes_of
from .faults import ListedFault, faults_of
from .features import by_feature
from .table import tabulate, title, unjudged
from .trend import trends

# These keep the summary short, and within the 65,536 characters of a comment.
MOST_ROWS = 15
MOST_CHARACTERS = 200


def render(run: Run, comparison: BaselineDiff | None = None) -> str:
    table = tabulate(run)
    blocks = [f"## gqa-harness: {title(table, comparison.headline if comparison else '')}"]
    if not run.complete:
        blocks.append("**Incomplete:** a run was cut short, and the cases that it did not reach are missing.")
    blocks += filter(None, [comparison.account(run) if comparison else "", unjudged(table)])
    if comparison:
        for kind, changes in comparison.changes.items():
            moves = [map(code, (c.case, c.provider, describe(c.before), describe(c.after))) for c in changes]
            blocks += _section(KINDS[kind], ["Case", "Provider", "Before", "Now"], moves)
        blocks += _section("Baseline", ["Compared"], [[code(note)] for note in comparison.notes])
    by_column = list(zip(table.columns, by_feature(table).suspects, strict=True))
    faults = faults_of(table, {column.name: causes_of(column, found) for column, found in by_column})
    blocks += _section("Faults", ["Fault", "Verdict", "Cases", "Where"], list(map(_fault, faults)))
    blocks += _section("Times", timings.HEAD, [map(code, row) for row in timings.rows_of(table)])
    providers, titles = [], table.titles()
    for column in table.columns:
        counts = column.counts()
        name = code(column.name) + ("" if column.complete else " (incomplete)")
        figures = [*(counts[key] for key in titles), len(table.rows) - len(column.results)]
        providers.append([name, code(column.release), code(column.provider.device), *map(str, figures)])
    blocks += [
        "### Providers",
        _table(["Provider", "Release", "Device", *titles.values(), "Not run"], providers),
    ]
    left_out = [
        [code(c.name), f"{len(x.cases):,}", code(x.why)] for c in table.columns for x in c.provider.left_out
    ]
    blocks += _section("Left out", ["Provider", "Cases", "Why"], left_out)
    for trend in trends(table):
        episodes = [[code(e.says), f"{len(e.cases):,}", code(e.came), code(e.went)] for e in trend.episodes]
        head = ["Fault", "Cases", "First bad", "First good"]
        blocks += _section(f"Faults of {code(trend.name)} over its releases", head, episodes)
    suspects = [
        [code(" + ".join(suspect.features)), code(column.name), f"{suspect.failed} of {suspect.judged}"]
        for column, found in by_column
        for suspect in found
    ]
    blocks += _section("Suspect features", ["Feature", "Provider", "Cases failing"], suspects)
    failures = [[code(r.case), code(r.provider), r.verdict, _cause(r)] for r in run.results if r.fails_run]
    blocks += _section("Results that fail the run", ["Case", "Provider", "Verdict", "Cause"], failures)
    notes = dict.fromkeys([*table.doubts, *run.notes])
    blocks += _section("Notes", ["Note"], [[code(note)] for note in notes])
    return "\n\n".join(blocks) + "\n"


def code(text: str) -> str:
    """Users' text as a code span, the one place where GitHub makes no markup, link or mention of it."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if len(text) > MOST_CHARACTERS:
        text = f"{text[:60]} … {text[63 - MOST_CHARACTERS :]}"  # a message has its useful words at the end
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # A bar ends a table's cell even inside a span. Parsers disagree on one that follows a backslash.
    text = text.replace("\\|", "\\ |").replace("|", "\\|")
    pad = " " if len(fence) > 1 or text.endswith("\\") else ""
    return f"{fence}{pad}{text}{pad}{fence}" if text else ""


def _fault(fault: ListedFault) -> list[str]:
    link = f"[{fault.cases:,}](index.html#{urlencode({'fault': fault.anchor}, errors='replace')})"
    verdict = f"**{fault.verdict}, new**" if fault.new else f"{fault.verdict}, known"
    return [code(fault.title), verdict, link, code(fault.where)]


def _cause(result: CaseResult) -> str:
    stale = "Its known failure is stale. " if result.stale_known else ""
    return stale + code(result.diagnosis or result.message)


def _section(name: str, head: list[str], rows: Sequence[Iterable[str]]) -> list[str]:
    if not rows:
        return []
    more = [f"{len(rows) - MOST_ROWS:,} more are in the HTML report."] if len(rows) > MOST_ROWS else []
    return [f"### {name} ({len(rows):,})", _table(head, rows[:MOST_ROWS]), *more]


def _table(head: list[str], rows: Sequence[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
