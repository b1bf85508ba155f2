"""The page, in real Chromium."""

import math
import random
import shutil
from urllib.parse import urlencode

import pytest
from made_up import AWKWARD, result, run_of
from playwright.sync_api import expect, sync_playwright

from gqa_harness.report import files
from gqa_harness.report.baseline import compare
from gqa_harness.running.results import CaseInfo, Element, HeatMap, Run

NAMES = "#matrix tbody th"
MAP = HeatMap(
    tensor="present_key",
    row_axis="cache row",
    rows=["0", "1"],
    columns=["0", "1", "2"],
    ratios=[[0, 1, 1.001], [None, 500, math.nan]],
)
RUN = run_of(
    result("fine", error_ratio=0.1, kernel="flash"),
    result("fine", "unsupported", "q"),
    result("near", error_ratio=0.9996, kernel="xqa+flash"),
    result("near", provider="q", error_ratio=0.2),
    result("old", "refused", known=True, known_reason="filed", message="bad Shape"),
    result("old", "refused", "q", known=True),
    result("broken", kernel="flash"),
    result(
        "broken",
        "wrong",
        "q",
        kernel="xqa",
        step=2,
        error_ratio=500,
        diagnosis="softcap ignored",
        command="gqa-harness run broken",
        worst=[Element(where="batch 0, token 1", seen=math.nan, due=0.25, bound=0.001)],
        heat_maps=[MAP],
    ),
    result("mended", stale_known=True),
    cases={
        "fine": CaseInfo(op="GQA", features=["rotary"]),
        "near": CaseInfo(op="Paged", features=["rotary"]),
        "broken": CaseInfo(
            op="GQA", features=["softcap"], why="A cap.", links=["https://example.org/1"], yaml="id: b"
        ),
    },
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's page. No page may raise an error or ask for anything but itself."""
    page = browser.new_page(offline=True)
    url = (tmp_path / "index.html").as_uri()
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith(url) or trouble.append(request.url))

    def call(run=RUN, baseline=None, **state):
        files.write(run, tmp_path, baseline and compare(run, baseline))
        page.goto(f"{url}#{urlencode(state)}")
        expect(page.locator("#found")).to_contain_text("cases")
        return page

    yield call
    page.close()
    assert trouble == []


def test_a_pass_by_the_function_body_is_shown_apart(show):
    cases = {"own": CaseInfo(features=["softcap"]), "expanded": CaseInfo(features=["window"])}
    run = run_of(result("own", kernel="kernel"), result("expanded", kernel="function body"), cases=cases)
    page = show(run, show="pass")
    expect(page.locator("[data-count=pass], [data-count=body]")).to_have_text(["1", "1"])
    expect(page.locator(NAMES)).to_have_text(["own"])
    expect(page.locator("[data-feature=softcap] .cell.right")).to_have_text("✓1")
    expect(page.locator("[data-feature=window] .cell.body")).to_have_text("ƒ1")
    page.locator("[data-count=body] a").click()
    expect(page.locator("#matrix tbody td")).to_have_text(["ƒ pass function body"])


def test_the_overview_counts_and_failures_come_first(show):
    page = show()
    expect(page.locator("h1")).to_have_text("1 new failure and 1 stale known failure")
    expect(page.locator("#providers tbody tr").last).to_contain_text("runtime 1.0")
    # passed, new, known, advisory, unsupported, not run
    expect(page.locator("[data-count]")).to_have_text([*"401000", *"111011"])
    expect(page.locator(NAMES)).to_have_text(["broken", "mended", "old", "fine", "near"])
    expect(page.locator("#matrix tbody td:last-child")).to_contain_text(
        ["✗ wrong", "not run", "✗ refused known", "⊘ unsupported", "✓ pass"]
    )
    expect(page.locator("#margins figure").first).to_contain_text("Nearest: 0.9996 near")
    expect(page.locator("#incomplete")).to_have_count(0)


def test_filters_are_read_from_the_url(show):
    page = show()
    for fragment, names in {
        "show=differs": ["broken"],
        "show=new": ["broken"],
        "show=known": ["old"],
        "show=stale": ["mended"],
        "show=near": ["near"],
        "show=pass&provider=q": ["near"],
        "show=unsupported": ["fine"],
        "show=untested": ["mended"],
        "op=Paged": ["near"],
        "feature=rotary": ["fine", "near"],
        "backend=xqa": ["broken", "near"],
        "backend=flash&show=failed": [],
        "q=SHAPE+bad": ["old"],
        "feature=absent": [],
        "q=ignored": ["broken"],
    }.items():
        page.evaluate("fragment => location.hash = fragment", fragment)
        expect(page.locator(NAMES), fragment).to_have_text(names)


def test_filters_and_the_open_case_survive_a_reload_and_the_back_button(show):
    page = show()
    page.locator("[data-feature=rotary] a").first.click()
    expect(page.locator(NAMES)).to_have_text(["fine", "near"])
    page.get_by_label("Search").fill("ne")
    page.get_by_label("Operator").select_option("Paged")
    page.locator("#matrix td a").last.click()
    page.reload()
    expect(page.locator("dialog [aria-pressed=true]")).to_contain_text("q")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.get_by_label("Search")).to_have_value("ne")
    expect(page.locator(NAMES)).to_have_text(["near"])
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(NAMES)).to_have_count(5)


def test_a_case_opens_at_its_worst_result(show):
    dialog = show(case="broken").locator("dialog")
    expect(dialog.locator("dd")).to_have_text(["wrong", "2", "xqa", "500"])
    for text in ("A cap.", "softcap ignored", "gqa-harness run broken", "id: b", "present_key by cache row"):
        expect(dialog).to_contain_text(text)
    expect(dialog.locator("a[href='https://example.org/1']")).to_be_visible()
    expect(dialog.locator("#worst td")).to_have_text(["batch 0, token 1", "nan", "0.25", "0.001"])
    # Exactly the patches over the bound carry a sign.
    expect(dialog.locator(".heat td")).to_have_text(["", "", "·", "", "#", "!"])
    dialog.locator("[data-on=p]").click()
    expect(dialog.locator("dd")).to_have_text(["pass", "flash"])


def test_the_keyboard_alone_reaches_a_case_and_returns(show):
    page = show()
    page.keyboard.press("/")
    page.keyboard.type("gqa")
    expect(page.locator(NAMES)).to_have_text(["broken", "fine"])
    for key in [*["Tab"] * 7, "ArrowDown", "ArrowRight", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#case-title")).to_have_text("fine")
    expect(page.locator("dialog dd")).to_have_text(["unsupported"])
    page.keyboard.press("Escape")
    expect(page.locator("#matrix td a").last).to_be_focused()
    page.wait_for_url("**/index.html#q=gqa")


def test_changes_lead_the_page(show):
    baseline = run_of(
        result("broken", provider="q"), result("near", kernel="math"), result("fine", "crash"), result("gone")
    )
    page = show(baseline=baseline, show="change-regressed")
    expect(page.locator("h1")).to_contain_text("1 regression, and 1 passing result lost")
    expect(page.locator("main > section").first.locator("summary")).to_contain_text(
        ["1 Regressed", "1 Fixed", "1 Changed backend", "1 Passed, now not run"]
    )
    expect(page.locator(NAMES)).to_have_text(["broken"])
    page.locator("#change-regressed td a").click()
    expect(page.locator("dialog dl")).to_contain_text("In the baselinepass")


def test_a_model_shows_its_error_by_layer(show):
    layers = [
        result("first", step_ratios=[0, 0.1]),
        result("second", "wrong", step_ratios=[0.5, math.inf]),
        result("third", "unsupported", step_ratios=[None, None]),
    ]
    page = show(run_of(*layers))
    expect(page.locator("#layers a")).to_have_text(["••0", "•✗1", "2"])
    heights = [mark.bounding_box()["y"] for mark in page.locator("#layers i").all()]
    assert heights == sorted(heights, reverse=True)
    page.get_by_label("Layer 1, second").click()
    expect(page.locator("dialog dl")).to_contain_text("In each step0.5, inf")


def test_text_stays_text(show):
    text = AWKWARD
    heat_map = HeatMap(tensor=text, row_axis=text, rows=[text], columns=[text], ratios=[[2]])
    texts = dict.fromkeys(["kernel", "reference", "message", "known_reason", "diagnosis", "command"], text)
    link = "javascript:window.ran=1"
    worst = [Element(where=text, seen=0, due=1, bound=0)]
    wrong = result(
        text, "wrong", text, known=True, known_link=link, worst=worst, heat_maps=[heat_map], **texts
    )
    case = CaseInfo(op=text, why=text, links=[link, text], file=text, features=[text, "__proto__"], yaml=text)
    near = result(text + "\udcff", provider=text, error_ratio=0.5)
    run = run_of(wrong, near, release=text, device=text, cases={text: case}, notes=[text], started=text)
    page = show(run, run_of(result(text, provider=text)), q="onerror", feature=text, provider=text)
    page.locator("#change-regressed td a").click()
    expect(page.locator("#case-title")).to_have_text(text)
    expect(page.locator("dialog pre")).to_have_text([text] * 3)
    expect(page.locator(NAMES)).to_have_text([text])
    expect(page.locator("img, [onerror], a:not([href^='#'])")).to_have_count(0)
    expect(page.locator("script")).to_have_count(3)
    assert page.evaluate("window.ran") is None


def test_a_run_with_only_the_required_fields_opens(show):
    page = show(Run(providers=[], results=[result(verdict="timeout")]), case="a")
    expect(page.locator("dialog dd")).to_have_text(["timeout"])


def test_a_run_cut_short_before_any_result_says_so(show):
    page = show(Run(providers=[], results=[], complete=False))
    expect(page.locator("h1")).to_have_text("Nothing passed (incomplete run)")
    expect(page.locator("#incomplete")).to_be_visible()


def test_the_theme_follows_the_system_and_the_button(show):
    page = show()
    light, dark = "rgb(246, 247, 249)", "rgb(16, 19, 24)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_20000_results_stay_under_10_mb_and_every_case_can_be_reached(show, tmp_path):
    rng = random.Random(0)
    labels = [str(n) for n in range(32)]

    def one(case, provider):
        made = result(case, provider=provider, command=f"gqa-harness run {case} --provider {provider}")
        if provider == "a":
            ratios = [[rng.choice([0, 2, 20, 200]) for _ in range(16)] for _ in range(32)]
            made.heat_maps = [
                HeatMap(tensor="t", row_axis="token", rows=labels, columns=labels[:16], ratios=ratios)
            ]
            made.verdict = "wrong"
        return made

    cases = {f"case-{n}": CaseInfo(yaml=rng.randbytes(200).hex()) for n in range(2000)}
    page = show(run_of(*(one(case, provider) for case in cases for provider in "abcdefghij"), cases=cases))
    assert (tmp_path / "index.html").stat().st_size < 10e6
    expect(page.locator(NAMES)).to_have_count(50)
    page.locator("#cases .scroll").evaluate("box => box.scrollTop = box.scrollHeight")
    expect(page.locator(NAMES)).to_have_count(100)
    page.get_by_label("Search").fill("case-1999")
    expect(page.locator(NAMES)).to_have_text(["case-1999"])
