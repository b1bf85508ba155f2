"""Size and opening time of the report at 20,000 results, beside a plain HTML table of the same results.

python benchmarks/report.py [--wrong SHARE] [-o DIR]
"""

import argparse
import html
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from gqa_harness.features import FEATURES
from gqa_harness.report import files
from gqa_harness.trials.results import CaseInfo, CaseResult, Element, HeatMap, ProviderInfo, Run

PROVIDERS = ["ort-cpu", "ort-cuda", "ort-cuda:flash", "ort-cuda:xqa", "ort-cuda:cudnn", "ort-webgpu"]
PROVIDERS += ["openvino", "ort-web:wasm"]
BASIC = {"gqa", "paged", "float32", "float16", "bfloat16", "prompt", "chunk", "decode"}
OPTIONS = [name for name in FEATURES if name not in BASIC]


def made_up_case(rng: random.Random, number: int) -> tuple[str, CaseInfo]:
    op, dtype = rng.choice(["gqa", "paged"]), rng.choice(["float32", "float16", "bfloat16"])
    features = [op, dtype, rng.choice(["prompt", "chunk", "decode"]), *rng.sample(OPTIONS, 4)]
    name = f"{features[3]}-{features[4]}-{number}[{dtype}-{features[2]}]".replace("_", "-")
    yaml = f"id: {name}\n" + "".join(f"{key}: {rng.sample(range(4096), 7)}\n" for key in features)
    why = f"Uses {FEATURES[features[3]].means} together with {FEATURES[features[4]].means}."
    return name, CaseInfo(
        op=FEATURES[op].means, why=why, file="cases/pairs.yaml", line=number, features=features, yaml=yaml
    )


def make_wrong(rng: random.Random, result: CaseResult) -> None:
    first_bad = rng.randrange(32)
    ratios = [
        [round(rng.lognormvariate(2 if y >= first_bad else -2, 1), 3) for _ in range(16)] for y in range(32)
    ]
    rows, columns = [str(y) for y in range(32)], [str(x) for x in range(16)]
    result.heat_maps = [HeatMap(tensor="output", row_axis="token", rows=rows, columns=columns, ratios=ratios)]
    places = (f"batch 0, token {rng.randrange(32)}, head {rng.randrange(16)}, channel {c}" for c in range(5))
    result.worst = [
        Element(where=p, seen=rng.gauss(), due=rng.gauss(), bound=rng.random() / 100) for p in places
    ]
    result.verdict, result.step, result.error_ratio = "wrong", 1, max(map(max, ratios))
    result.message = f"step 1, output: {rng.randrange(9999)} values are out of bounds\n{result.worst[0]}"


def made_up_run(cases: int, wrong: float) -> Run:
    """Each provider lacks some features, and gets others wrong until about `wrong` of all results are."""
    rng = random.Random(0)
    infos = dict(made_up_case(rng, number) for number in range(cases))
    results = []
    for provider in PROVIDERS:
        options = rng.sample(OPTIONS, len(OPTIONS))
        broken = options[: round(len(OPTIONS) * (1 - (1 - wrong) ** 0.25))]
        for name, case in infos.items():
            result = CaseResult(case=name, provider=provider, verdict="pass", reference="numpy")
            result.command = f"gqa-harness run '{case.file}::{name}' --provider {provider} --seed 0"
            if faults := [feature for feature in case.features if feature in broken]:
                make_wrong(rng, result)
                result.known = faults[0] != broken[0]
                result.diagnosis = f"matches the reference with {faults[0]} ignored"
            elif lacking := [feature for feature in case.features if feature in options[-8:]]:
                result.verdict, result.message = "unsupported", f"{provider} lacks {lacking[0]}"
            else:
                result.error_ratio = rng.betavariate(2, 9)
            if "cuda" in provider and result.verdict != "unsupported":
                result.kernel = provider.partition(":")[2] or rng.choice(["flash", "xqa", "efficient"])
            results.append(result)
    providers = [ProviderInfo(name=name, versions={"runtime": "1.0"}, device="made up") for name in PROVIDERS]
    return Run(providers=providers, cases=infos, results=results)


def plain_table(run: Run) -> str:
    """The peer: a row for each result, with no heat maps, elements or YAML."""
    rows = (
        "".join(f"<td>{html.escape(t)}" for t in (r.case, r.provider, r.verdict, r.message))
        for r in run.results
    )
    return "<!doctype html><table>" + "".join(f"<tr>{row}" for row in rows) + "</table><p id=end>end"


def opening_time(browser: Browser, url: str, ready: str) -> float:
    """The median of five, from navigation until `ready` is there and a frame has been drawn."""
    times = []
    for _ in range(5):
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(url)
        page.wait_for_selector(ready, state="attached")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        times.append(time.perf_counter() - start)
        page.close()
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wrong", type=float, default=0.25, help="the share of results that are wrong")
    parser.add_argument("-o", "--output", type=Path, help="keep the report in this folder")
    args = parser.parse_args()
    run = made_up_run(20_000 // len(PROVIDERS), args.wrong)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = (args.output or Path(scratch)).resolve()
        start = time.perf_counter()
        files.write(run, folder)
        wrong = sum(result.verdict == "wrong" for result in run.results)
        print(
            f"{len(run.results):,} results, {wrong:,} wrong, written in {time.perf_counter() - start:.1f} s"
        )
        page, peer = folder / files.PAGE, Path(scratch) / "plain.html"
        peer.write_text(plain_table(run), encoding="utf-8")
        for path in (page, folder / files.RESULTS, peer):
            print(f"{path.name:24}{path.stat().st_size / 1e6:6.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        plain = opening_time(browser, peer.as_uri(), "#end")
        print(f"{'plain table':24}{plain:6.2f} s")
        for title, fragment, ready in (
            ("report", "", "#matrix tbody tr"),
            ("report, with a search", "#q=ignored", "#matrix tbody tr"),
            ("report, at a case", f"#case={run.results[0].case}", "dialog[open]"),
        ):
            seconds = opening_time(browser, page.as_uri() + fragment, ready)
            print(f"{title:24}{seconds:6.2f} s  {seconds / plain:.2f} of the plain table's time")


if __name__ == "__main__":
    main()
