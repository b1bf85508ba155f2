"""Case and known-failure files as people write them."""

import json
import re
import textwrap

import jsonschema
import pytest
import yaml

from gqa_harness.case_files import catalogue
from gqa_harness.errors import UserError
from gqa_harness.trials import known

CLEAN = """\
dtype: float16
cases:
  - id: größe
    attributes: {scale: 0.001, do_rotary: 1}
    past: [10]
    steps: [{new: [1]}]
"""
ONE = "cases:\n  - id: a\n    steps: [{new: [1]}]\n"


def cases(path):
    return [
        (entry.case.id, entry.case.dtype, entry.operator.attributes_of(entry.case), entry.plan)
        for entry in catalogue.load(path)
    ]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n# a comment\n{CLEAN}...\n",
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("float16", "fp16"),
        CLEAN.replace("float16", "FLOAT16"),
        CLEAN.replace("do_rotary: 1", "do_rotary: true"),
        CLEAN.replace("[10]", "[010]"),
        CLEAN.replace("[10]", "10").replace("[1]", "1"),
        CLEAN.replace("{scale: 0.001,", "{<<: {scale: 0.001, do_rotary: 0},"),
        "attributes: &common {scale: 0.001}\n" + CLEAN.replace("{scale: 0.001,", "{<<: *common,"),
    ],
)
def test_another_spelling_gives_the_same_case(write, data):
    assert cases(write(data, "other.yml")) == cases(write(CLEAN))


BOMB = (
    "a: &a ["
    + "0, " * 9
    + "]\n"
    + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True))
)


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("", 1, "the file is empty"),
        ("# only a comment\n", 1, "the file is empty"),
        ("- id: a\n", 1, "a case file is a mapping"),
        ("cases: []\n", 1, "one case or more"),
        ("case:\n  - id: a\n", 1, "did you mean 'cases'"),
        ("cases:\n  - steps: []\n", 2, "with an `id`"),
        ("cases:\n  - id: a\n", 2, "'steps' is missing"),
        (ONE + "    steps: [{new: [2]}]\n", 4, "the key 'steps' is repeated"),
        (ONE + "  - id: a\n    steps: [{new: [2]}]\n", 4, "repeated from line 2"),
        (ONE + "\tpast: [1]\n", 4, "no tab"),
        (ONE + "---\n" + ONE, 4, "single document"),
        (ONE + "    dtpye: float16\n", 4, "did you mean 'dtype'"),
        (ONE + "    dtype: flaot16\n", 4, "did you mean 'float16'"),
        (ONE + "    cache:\n      mode: static\n      capacty: 4\n", 6, "did you mean 'capacity'"),
        (ONE + "    attributes:\n      soft_cap: 2\n", 5, "did you mean 'softcap'"),
        (ONE + "    attributes: {is_causal: 0}\n", 4, "did you mean 'causal'"),
        (ONE + "    attributes: {local_window_size: 2.5}\n", 4, "must be a whole number"),
        (ONE + "    inputs: {bias: {}}\n", 4, "no such input"),
        (ONE + "    inputs: {head_sink: {values: [[1], [2, 3]]}}\n", 4, "full tensor"),
        (ONE + "    past: [1, 2]\n", 4, "the batch size is 2 here, but 1"),
        (ONE + "    past: [-1]\n", 4, "greater than or equal to 0"),
        (ONE + "    cache: {shared: true}\n", 4, "need `mode: static`"),
        (ONE + "    tags: [skip]\n", 4, "cannot be a tag"),
        (ONE + "    matrix: {}\n", 4, "names nothing"),
        (ONE + "    matrix:\n", 4, "names nothing"),
        (ONE + "    matrix:\n      dtype: []\n", 5, "names nothing"),
        (ONE + "    matrix:\n      cache.shard: [true]\n", 5, "did you mean 'shared'"),
        (ONE + "    matrix: {dtype: [float16, float16]}\n", 2, "two variants have the same label"),
        (
            ONE + "    matrix: {dtype: [float16]}\n    exclude: {why: [float16]}\n",
            5,
            "every combination is excluded",
        ),
        (
            ONE + "    matrix: {dtype: [float16]}\n    exclude: {why: [float61]}\n",
            5,
            "did you mean 'float16'",
        ),
        (ONE + "    why: !!python/object/apply:os.getcwd []\n", 4, "could not determine a constructor"),
        (ONE.replace("id: a", "id: größe").encode("latin-1"), 2, "save the file as UTF-8"),
        (ONE + "    cycles: 1000000000\n", 3, "limit of 10,000 steps"),
        (
            ONE + "    matrix: {" + "".join(f"a{n}: [1, 2, 3], " for n in range(40)) + "}\n",
            4,
            "the limit is 50,000",
        ),
        (ONE + "    inputs:\n      head_sink:\n", 5, "head_sink names nothing"),
        (ONE + "    attributes: {do_rotary}\n", 4, "do_rotary names nothing"),
        (ONE + "    why: !!bool x\n", 4, "no valid bool"),
        (ONE + "    cycles: 0b_\n", 4, "no valid int"),
        (ONE + "    matrix: {id.x: [1]}\n", 4, "cannot change the id"),
        (ONE + "    matrix: {" + "a." * 40 + "a: [1]}\n", 4, "limit of 32 levels"),
        (ONE + f"    inputs: {{query: {{shape: {[1] * 70}}}}}\n", 4, "at most 32 items"),
        (ONE + "    inputs: {seqlens_k: null, total_sequence_length: {source: mask_max}}\n", 4, "needs both"),
        (
            ONE + f"    cycles: 10000\n    matrix: {{heads.size: {[*range(1, 9999)]}}}\n",
            2,
            "steps times batch",
        ),
        ("dtype:\xa0float16\n" + ONE, 1, "no-break space"),
        (BOMB, 7, "limit of 2,000,000 values"),
        ("cases: &a [*a]\n", 1, "recursive"),
        ("cases: " + "[" * 40 + "]" * 40, 1, "limit of 32 levels"),
        ("#" * (5 << 20), 1, "limit of 4 MiB"),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_a_mistake_gets_its_line_and_cause(write, text, line, says):
    with pytest.raises(UserError, match=rf"cases\.yaml:{line}: .*{re.escape(says)}"):
        catalogue.load(write(text))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "is empty"),
        ("cases: [a]", "must be a list"),
        ("- {cases: a, verdict: wrong}", "'reason' is missing"),
        ("- {cases: a, verdict: pass, reason: r}", "'pass' is unknown"),
        ("- {verdict: wrong, reason: r}", "needs `cases` or `features`"),
        ("- {cases: a, verdict: wrong, reason: r, releases: newer}", "no range of releases"),
        ("- {cases: a, verdict: wrong, reason: r, releases: 1.30}", "in quotes"),
        ("- {cases: a, verdict: wrong, reason: r, providers: ort-cpu@1.27.0}", "under `releases`"),
        ("- {cases: a, verdict: wrong, reason: r, release: '<2'}", "did you mean 'releases'"),
    ],
)
def test_a_mistake_in_known_failures_gets_its_cause(write, text, says):
    with pytest.raises(UserError, match=rf"cases\.yaml:1: .*{re.escape(says)}"):
        known.load(write(text))


def test_expansion(write):
    entries = catalogue.load(write("""
        cache: {mode: static}
        cases:
          - id: a
            steps: [{new: [2]}]
            matrix: {cache.shared: [true, false]}
            pairs:
              x: {cap: {attributes.softcap: 2}}
              y: {w: {attributes.local_window_size: 1}, bi: {attributes.causal: 0}}
              z: {thrice: {steps.repeat: 3}}
            exclude: {no reason: [bi, [cap, shared]]}
    """))  # fmt: skip
    assert [entry.case.id for entry in entries] == [
        f"a[{labels}]"
        for labels in [
            "cap-w-shared",
            "cap-w-no_shared",
            "cap-thrice-shared",
            "cap-thrice-no_shared",
            "w-thrice-shared",
            "w-thrice-no_shared",
            "bi-thrice-no_shared",
        ]
    ]
    assert entries[0].case.attributes == {"softcap": 2, "local_window_size": 1}
    assert (entries[2].case.cache.mode, entries[2].case.cache.shared, len(entries[2].plan.steps)) == (
        "static",
        True,
        3,
    )


def test_a_dumped_case_loads_as_itself(bundled, write):
    some = [entry.case for entry in bundled[::23]]
    assert [entry.case for entry in catalogue.load(write(catalogue.dump(*some)))] == some


def test_the_json_schema_takes_real_files_and_finds_typos(harness):
    schema = json.loads(harness("schema").text)
    validator = jsonschema.Draft202012Validator(schema)
    for path in catalogue.BUNDLED.rglob("*.yaml"):
        if path.parent.name != "sizes":  # `fit` is the catalogue's own key
            validator.validate(yaml.safe_load(path.read_bytes()))
    jsonschema.validate(yaml.safe_load(CLEAN.replace("float16", "fp16")), schema)
    assert "MatMul" in schema["$defs"]["Graph"]["properties"]["consumer"]["description"]
    for typo in ("    dtpye: float16\n", "    attributes: {soft_cap: 2}\n", "    inputs: {bais: {}}\n"):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(textwrap.dedent(ONE + typo)), schema)
