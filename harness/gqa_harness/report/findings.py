"""The manual's pages of findings: `python -m gqa_harness.report.findings docs/findings` renews them."""

import sys
from pathlib import Path

from .. import writing
from ..trials import findings
from ..trials.results import FindingInfo


def page(file: findings.FindingsFile) -> str:
    records = list(file.records.values())
    blocks = [
        f"# Findings: {file.title}",
        f"<!-- Made from gqa_harness/findings/{file.path.name}. -->",
        f"Seen on {file.seen}, unless a finding says otherwise. [The index](../findings.md) has the kinds.",
        file.about,
    ]
    for op in dict.fromkeys(each.op for each in records if not each.mended):
        blocks += [
            f"## {op}",
            *(_section(file, each) for each in records if each.op == op and not each.mended),
        ]
    if mended := [each for each in records if each.mended]:
        rows = [
            f"| {each.title} {_links(each)} | {each.op} | {_cases(each)} | `{each.seen}` | {each.not_seen} |"
            for each in mended
        ]
        blocks += [
            "## Mended",
            "\n".join(["| Fault | In | Case | Seen on | Not on |", "|---" * 5 + "|", *rows]),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(file: findings.FindingsFile, finding: FindingInfo) -> str:
    whose = f", in {finding.owner}" * (finding.owner != file.owner)
    lines = [
        f"**{finding.kind.capitalize()}{whose}.** {finding.rule}",
        finding.cases and f"Case: {_cases(finding)}.",
        finding.seen != file.seen and f"Seen on {finding.seen}.",
        finding.not_seen and f"Not seen on {finding.not_seen}.",
        *finding.text,
        finding.links and f"Upstream: {_links(finding)}.",
    ]
    script = f"\n\n```python\n{finding.script}```" * bool(finding.script)
    return f"### {finding.title}\n\n" + "\n".join(f"- {line}".rstrip() for line in lines if line) + script


def _cases(finding: FindingInfo) -> str:
    return ", ".join(f"`{case}`" for case in finding.cases)


def _links(finding: FindingInfo) -> str:
    """Each as its repository and number."""
    return ", ".join(f"[{link.split('/')[4]} {link.split('/')[-1]}]({link})" for link in finding.links)


if __name__ == "__main__":
    pages = {Path(sys.argv[1], f"{each.path.stem}.md"): page(each) for each in findings.files()}
    writing.claim(
        pages, lambda path: writing.opens_with(path, "# Findings: .*<!-- Made from"), "the argument"
    )
    for path, text in pages.items():
        writing.replace(path, text)
