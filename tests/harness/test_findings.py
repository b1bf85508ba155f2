"""The records of findings, and all that is made from them."""

from pathlib import Path

import yaml

from gqa_harness.case_files import catalogue
from gqa_harness.providers import NAMES
from gqa_harness.report import findings as pages
from gqa_harness.trials import findings
from gqa_harness.trials.results import FindingInfo

DOCS = Path(__file__).parents[2] / "docs"


def test_each_record_is_whole_and_names_real_cases(bundled):
    written = {entry.case.id.partition("[")[0] for entry in bundled}
    for file in findings.files():
        for each in yaml.safe_load(file.path.read_bytes())["findings"]:
            assert each.keys() <= {"id", "excuses", *FindingInfo.model_fields}, each["id"]
        for name, record in file.records.items():
            assert record.kind in ("breach", "disagreement", "unspecified", "by design"), name
            assert written.issuperset(case.partition("[")[0] for case in record.cases), name
            assert record.cases or not file.excuses[name], name
            families = {
                family for entry in file.excuses[name] for family in entry.get("family", [file.path.stem])
            }
            assert families <= {provider.partition(":")[0] for provider in NAMES}, name


def test_the_manuals_pages_are_those_of_the_records():
    """Renew them with: python -m gqa_harness.report.findings docs/findings"""
    made = {file.path.stem: pages.page(file) for file in findings.files()}
    assert made == {path.stem: path.read_text("utf-8") for path in DOCS.glob("findings/*.md")}


def test_a_run_names_the_fault_whether_or_not_it_is_excused(harness, tmp_path):
    words = "run", catalogue.BUNDLED / "mha/findings.yaml", "--case=mha-beams-with-lengths"
    for more, status in ((), 0), (["--no-known-failures"], 1):
        done = harness(*words, *more)
        (name,) = done.results["mha-beams-with-lengths"]["findings"]
        assert (done.status, "cache_indirection is ignored" in done.run["findings"][name]["title"]) == (
            status,
            True,
        )
    harness("report", "reports/latest", "-o", "out")
    summary = (tmp_path / "out/summary.md").read_text("utf-8")
    assert summary.index("### Faults (1)") < summary.index("### Providers")
    assert f"[1](index.html#fault={name.replace('/', '%2F')})" in summary
