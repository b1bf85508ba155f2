"""The files and commands of the manual, run in order in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

from gqa_harness.cases import schema
from gqa_harness.cases.traits import TRAITS
from gqa_harness.trials.known import KnownFailure

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text("utf-8")


@pytest.mark.parametrize("name", ["README.md", "docs/cases.md", "docs/ci.md"])
def test_the_examples_run(name, harness, write, tmp_path):
    commands = 0
    for language, body in re.findall(r"```(yaml|sh)\n(.*?)```", page(name), re.DOTALL):
        if language == "yaml":
            write(body, body.split()[1])
            continue
        for line in body.splitlines():
            words = shlex.split(line.partition(" > ")[0], comments=True)
            if words[0] == "gqa-harness":
                done = harness(*words[1:])
                assert done.status == 0, done.text
                commands += 1
    assert commands


def test_every_key_and_trait_is_documented():
    models = [schema.Case, schema.Step, schema.CacheSettings, schema.Input, schema.Graph]
    assert [
        key for model in models for key in model.model_fields if f"`{key}`" not in page("docs/cases.md")
    ] == []
    assert [
        key for key in KnownFailure.model_fields if f"`{key}`" not in page("docs/known-failures.md")
    ] == []
    assert [trait for trait in TRAITS if f"`{trait}`" not in page("docs/contract.md")] == []


def test_links_lead_somewhere():
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", path.read_text("utf-8")):
            target = path.parent / file if file else path
            assert target.exists(), f"{path.name}: {file}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{path.name}: {file}#{anchor}"
