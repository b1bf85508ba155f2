import json
import math
import re
from pathlib import Path

import pytest
from made_up import AWKWARD, result, run_of

from gqa_harness.errors import UserError
from gqa_harness.report import files
from gqa_harness.trials.results import CaseInfo, Element, HeatMap

REQUIRED = {"case", "provider", "verdict", "known", "error_ratio", "kernel", "reference", "message"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_comes_back_as_it_was_written(tmp_path):
    wrong = result(AWKWARD, "wrong", message=AWKWARD + "\udcff\0\n", step=2, error_ratio=3.5, kernel="flash")
    run = run_of(
        result(), wrong, cases={AWKWARD: CaseInfo(yaml="a: 1\n")}, seed=7, complete=False, notes=["n"]
    )
    files.write(run, tmp_path / "new folder é")
    assert files.read(tmp_path / "new folder é" / "results.json") == run
    assert files.read(tmp_path / "new folder é") == run


def test_json_is_strict_and_every_result_has_the_required_fields(tmp_path):
    worst = [Element(where="w", seen=math.nan, due=-math.inf, bound=1)]
    maps = [HeatMap(tensor="t", row_axis="token", rows=["0"], columns=["0", "1"], ratios=[[math.inf, None]])]
    files.write(
        run_of(result(), result("b", "wrong", error_ratio=math.inf, worst=worst, heat_maps=maps)), tmp_path
    )
    data = json.loads((tmp_path / "results.json").read_bytes(), parse_constant=pytest.fail)
    assert data["format"] == 1
    assert all(entry.keys() >= REQUIRED for entry in data["results"])
    back = files.read(tmp_path).results[1]
    assert back.error_ratio is None
    assert math.isnan(back.worst[0].seen)
    assert (back.worst[0].due, back.heat_maps) == (-math.inf, maps)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", [{"name": "p"}, {}])
def test_the_least_file_is_read(tmp_path, encoding, name):
    entry = dict.fromkeys(REQUIRED) | {"case": "a", "provider": "p", "verdict": "pass", "known": False}
    entry |= {"reference": "numpy", "message": ""}
    data = {"format": 1, "providers": [name | {"versions": {"x": "1"}, "device": "d"}], "results": [entry]}
    (tmp_path / "results.json").write_text(json.dumps(data), encoding=encoding)
    run = files.read(tmp_path)
    assert [(provider.name, provider.device) for provider in run.providers] == [("p", "d")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "Cannot read.*--report-dir"),
        (b"", "cut off.*repeat the run"),
        (b'{"format": 1, "providers": [{"na', "cut off.*repeat the run"),
        (b"<!doctype html>", "not a results file"),
        (b"\x89PNG\xff\xfe", "not a results file"),
        (b"[" * 100_000, "not a results file"),
        (b"[1]", "not a results file"),
        (b'{"format": "1"}', "not a results file"),
        (b'{"format": 2, "anything": 0}', "format 2.*Upgrade"),
        (b'{"format": 1, "providers": []}', "results: Field required"),
        (b'{"format": 1, "providers": [3], "results": [4]}', "providers.0"),
        (
            b'{"format": 1, "providers": [], "results": [{"case": "a", "provider": "p", "verdict": "ok"}]}',
            "results.0.verdict",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_remedy(tmp_path, content, words):
    path = tmp_path / "results.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=f"{re.escape(str(path))}.*{words}" if content else words):
        files.read(path)


def test_checking_a_folder_leaves_its_report_alone(tmp_path):
    files.write(run_of(result()), tmp_path)
    before = contents(tmp_path)
    files.claim(tmp_path)
    assert contents(tmp_path) == before
    assert before.keys() == {"results.json", "index.html"}


@pytest.mark.parametrize("folder", ["file", "file/below", "taken"])
def test_a_bad_folder_is_found(tmp_path, folder):
    (tmp_path / "file").touch()
    (tmp_path / "taken" / "index.html").mkdir(parents=True)
    with pytest.raises(UserError, match="--report-dir"):
        files.claim(tmp_path / folder)
    with pytest.raises(UserError, match="--report-dir"):
        files.write(run_of(result()), tmp_path / folder)


@pytest.mark.parametrize(
    ("fault", "raised"), [(OSError(28, "No space left"), UserError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_write_that_stops_halfway_leaves_the_old_report(tmp_path, monkeypatch, fault, raised):
    files.write(run_of(result()), tmp_path)
    before = contents(tmp_path)
    write_bytes = Path.write_bytes

    def half(path, data):
        write_bytes(path, data[: len(data) // 2])
        raise fault

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(raised):
        files.write(run_of(result("b")), tmp_path)
    assert contents(tmp_path) == before
