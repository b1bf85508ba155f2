"""The page, in real Chromium and Firefox."""

import math
import os
import random
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from made_up import AWKWARD, result, run_of
from playwright.sync_api import expect, sync_playwright

from gqa_harness.features import FEATURES
from gqa_harness.report import files
from gqa_harness.report.baseline import compare
from gqa_harness.report.merge import merge
from gqa_harness.trials import findings
from gqa_harness.trials.results import CaseInfo, Element, FindingInfo, HeatMap, Run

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


# Firefox takes twice as long, so it gets the tests of layout, keys and history.
in_both = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="module")
def browser(request):
    wanted = getattr(request, "param", "chromium")
    with sync_playwright() as playwright:
        name, more = ("chromium", {}) if wanted == "chromium" else ("firefox-esr", {"channel": "moz-firefox"})
        kind = getattr(playwright, wanted)
        path = shutil.which(name)
        own = not more and Path(kind.executable_path).is_file()  # from `playwright install chromium`
        if not (path or own or os.environ.get("CI")):
            pytest.skip(f"the page's tests need a browser: apt-get install {name}")
        yield kind.launch(executable_path=path, **more)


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
    expect(page.locator("[data-feature=softcap] th")).to_have_text(f"softcap {FEATURES['softcap'].means}")
    expect(page.locator("[data-feature=window] .cell.body")).to_have_text("ƒ1")
    page.locator("[data-count=body] a").click()
    expect(page.locator("#matrix tbody td")).to_have_text(["ƒ pass function body"])


def test_a_weak_pass_is_shown_apart_and_is_not_green(show):
    page = show(
        run_of(result("dull", warning="zeros would pass"), cases={"dull": CaseInfo(features=["sink"])})
    )
    expect(page.locator("h1[class='']")).to_have_text("No new failures (unproven)")
    expect(page.locator("[data-count=pass], [data-count=weak]")).to_have_text(["0", "1"])
    expect(page.locator("[data-feature=sink] .cell.weak")).to_have_text("~1")
    page.locator("[data-count=weak] a").click()
    expect(page.locator("#matrix tbody td")).to_have_text(["~ pass weak"])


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


@in_both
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


@in_both
def test_the_keyboard_alone_reaches_a_case_and_returns(show):
    page = show()
    page.keyboard.press("/")
    page.keyboard.type("gqa")
    expect(page.locator(NAMES)).to_have_text(["broken", "fine"])
    for key in [*["Tab"] * 10, "ArrowDown", "ArrowRight", "ArrowRight", "Enter"]:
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
    assert len({mark.bounding_box()["x"] for mark in page.locator("#layers i").all()}) == 4
    heights = [mark.bounding_box()["y"] for mark in page.locator("#layers i").all()]
    assert heights == sorted(heights, reverse=True)
    page.get_by_label("Layer 1, second").click()
    expect(page.locator("dialog dl")).to_contain_text("In each step0.5, inf")


@in_both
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


def test_the_theme_follows_the_system_and_the_button(show, browser):
    page = show()
    first, other = "rgb(246, 247, 249)", "rgb(16, 19, 24)"
    expect(page.locator("body")).to_have_css("background-color", first)
    if browser.browser_type.name == "chromium":  # Playwright cannot set the system's theme in Firefox
        page.emulate_media(color_scheme="dark")
        first, other = other, first
        expect(page.locator("body")).to_have_css("background-color", first)
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", other)
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", other)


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


def test_one_provider_or_two_can_be_singled_out(show):
    verdicts = {"a": "pass wrong pass", "b": "pass pass wrong", "c": "pass unsupported wrong"}
    results = [
        result(c, v, p) for c, line in verdicts.items() for p, v in zip("pqr", line.split(), strict=True)
    ]
    alone = result("d", "refused", "r", message="no room", advisory=True)
    cases = {name: CaseInfo(features=["rotary"]) for name in "abcd"}
    page = show(run_of(*results, alone, cases=cases), show="differs")
    expect(page.locator(NAMES)).to_have_count(3)
    for fragment, names in {
        "show=differs&provider=q": ["a", "b"],
        "provider=p&versus=q": ["a"],
        "provider=p&feature=rotary": ["a", "b", "c"],
        "provider=p&show=untested": ["d"],
        "provider=p&show=untested&q=room": [],
        "q=advisory": ["d"],
        "q=unsupported": ["c"],
        "provider=p&versus=r": ["b", "c"],
    }.items():
        page.evaluate("fragment => location.hash = fragment", fragment)
        expect(page.locator(NAMES), fragment).to_have_text(names)
    expect(page.locator("#matrix thead th")).to_have_text(["Case", "p", "r"])
    page.locator(NAMES).first.locator("a").click()
    expect(page.locator("dialog [aria-pressed=true]")).to_have_attribute("data-on", "p")


@in_both
def test_back_undoes_one_thing_each_time(show):
    page = show(q="near")
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Clear").click()  # with nothing to clear
    page.get_by_label("Operator").select_option("GQA")
    page.get_by_label("Search").press_sequentially("fin")
    page.locator("#matrix td a").first.click()
    page.locator("dialog [data-on=q]").click()
    page.locator("#close").click()
    page.wait_for_url("**#q=fin&op=GQA")
    page.go_back()
    expect(page.locator(NAMES)).to_have_text(["broken", "fine"])
    page.go_back()
    expect(page.locator(NAMES)).to_have_count(5)
    page.go_back()
    expect(page.locator(NAMES)).to_have_text(["near"])


def sweep():
    """Bias with decode is wrong, for no known reason."""
    groups = [["bias", "decode"]] * 4 + [["bias"]] * 5 + [["decode"]] * 6 + [["window"]] * 60
    cases = {
        f"c{n}": CaseInfo(features=used, yaml="line\n" * 60, why="long " * 600)
        for n, used in enumerate(groups)
    }
    command = "gqa-harness run mine.yaml --case c0 --provider ort-cpu@1.27.0 --seed 4 --report-dir x"
    told = {"command": command, "next": [("Shrink it", "gqa-harness fuzz mine.yaml::c0")], "error_ratio": 0.5}
    results = [
        result(name, "wrong" if len(case.features) == 2 else "pass", "ort-cpu", **told)
        for name, case in cases.items()
    ]
    return run_of(*results, cases=cases)


def test_a_new_failure_tells_its_cause_and_what_to_try(show):
    page = show(sweep())
    expect(page.locator("#faults tbody tr > *")).to_contain_text(["suspect: bias with decode", "new", "4"])
    page.locator("#faults .count a").click()
    expect(page.locator(NAMES)).to_have_count(4)
    page.locator(NAMES).first.locator("a").click()
    expect(page.locator(".diagnosis p")).to_contain_text(
        ["Diagnosis: none", "Suspect: bias with decode. 4 of the 4 judged cases with both fail."]
    )
    expect(page.locator("dialog pre")).to_contain_text(["fuzz mine.yaml::c0"])
    page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject(new Error('refused')) }")
    (button := page.get_by_label("Copy: Repeat it")).click()
    expect(button).to_have_text("Selected")
    assert page.locator("dialog").evaluate("box => box.scrollTop") > 0
    page.evaluate("location.hash = 'case=c1'")
    expect(page.locator("#case-title")).to_have_text("c1")
    assert page.locator("dialog").evaluate("box => box.scrollTop") == 0


@in_both
def test_links_searches_and_focus_end_in_view(show):
    page = show(sweep())
    page.set_viewport_size({"width": 900, "height": 400})
    page.evaluate("location.hash = 'case=nope'")
    expect(page.get_by_role("alert")).to_have_text("This report has no case nope.")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.get_by_label("Find a feature").fill("local WIND")
    expect(page.locator("[data-feature]:visible .id")).to_have_text(["window"])
    page.evaluate("scrollTo(0, 0); location.hash = 'feature=window'")
    expect(page.locator("#found")).to_be_in_viewport()
    uncovered = """() => {
        const box = document.activeElement.getBoundingClientRect();
        return document.activeElement.contains(document.elementFromPoint(box.x + 2, box.y + 2));
    }"""
    page.locator("#clear").focus()
    for keys in ["Tab"], ["ArrowDown"] * 14, ["ArrowUp"] * 11, ["Tab"], ["Shift+Tab"]:
        for key in keys:
            page.keyboard.press(key)
        assert page.evaluate(uncovered), keys


def test_a_green_run_looks_green_and_a_known_failure_leads_to_its_finding(show):
    known = {"known": True, "findings": [name := "ort-webgpu/softcap-ignored"]}
    records = {name: findings.record(name)}
    results = [result(name, "wrong", "ort-webgpu", **known) for name in ("big", "two-keys[softcap]")]
    results += [
        result(name, v, "ort-webgpu") for name, v in zip("abc", ["pass", *["unsupported"] * 2], strict=True)
    ]
    page = show(run_of(*results, findings=records), case="big")
    expect(page.locator("h1")).to_have_class("good")
    expect(page.locator("#unjudged")).to_have_text("40% not judged: 2 unsupported")
    expect(page.locator("#providers")).not_to_contain_text("Not run")
    page.get_by_text("Finding: softcap is ignored").click()
    expect(page.locator(".finding")).to_contain_text("Cause:")
    expect(page.locator(".finding code").first).to_have_text("softcap=1")
    expect(page.locator(".finding a[href$='pull/27461']")).to_be_visible()
    page.locator("#known a[data-open]").click()
    expect(page.locator("#case-title")).to_have_text("two-keys[softcap]")
    page.keyboard.press("Escape")
    page.wait_for_url("**/index.html#")


def test_what_only_the_baseline_has_can_be_shown(show):
    baseline = run_of(result("a"), result("b", "crash"), result("gone"), result("a", provider="dropped"))
    page = show(run_of(*(result(name, "wrong") for name in "abc")), baseline)
    expect(page.locator("#account")).to_contain_text(
        "3 failures that no known failure excuses: 1 regressed, 1 not judged in the baseline, 1 failing in"
    )
    expect(page.locator(NAMES)).to_have_count(3)
    page.locator("#change-missing summary").click()
    page.locator("#change-missing").get_by_text("Show in the matrix").click()
    expect(page.locator(NAMES)).to_have_text(["a", "gone"])


@in_both
def test_a_case_can_be_read_on_a_phone(show):
    place = "batch 0, row 1000, head 15, channel 127"
    labels = [str(n) for n in range(16)]
    exact = HeatMap(
        tensor="k", row_axis="row", rows=[place], columns=labels, ratios=[[math.inf] * 16], finite=True
    )
    worst = [Element(where=place, seen=-1.23456789e-5, due=-1.23456e-5, bound=1.23e-12)]
    name = "a-long-id[float16-shared-window-softcap]"
    page = show(
        run_of(result(name, "wrong", worst=worst, heat_maps=[exact])), run_of(result(name)), case=name
    )
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".cue")).to_be_visible()
    expect(page.locator("dialog .legend")).to_contain_text("must be exact")
    expect(page.locator("dialog .legend")).not_to_contain_text("not finite")
    for selector in "#worst td", "#case-title", "#change-regressed .id", NAMES:
        assert page.locator(selector).first.bounding_box()["height"] < 70, selector
    for box in "html", "dialog":
        assert page.locator(box).evaluate("box => box.scrollWidth <= box.clientWidth"), box


def test_releases_stand_in_order_with_each_faults_span(show):
    verdicts = {"1.10": "wrong", "1.9": "pass", "1.11": "pass"}
    runs = [
        run_of(result(verdict=v, provider=f"p@{r}", diagnosis="no cap"), release=r)
        for r, v in verdicts.items()
    ]
    page = show(merge(runs))
    expect(page.locator("#matrix thead th")).to_have_text(["Case", "p@1.9", "p@1.10", "p@1.11"])
    expect(page.locator("[data-episode] td")).to_have_text(["1.10", "1.11", "✓", "✗", "✓"])


def test_the_page_leads_with_the_faults_and_each_links_to_exactly_its_cases(show):
    records = {name: FindingInfo(title=name, cases=["least"], text=[AWKWARD]) for name in ("cap", "mask")}
    run = run_of(
        *(result(f"r{n}", "refused", message=f"needs 8 rows, not {n}") for n in range(5)),
        result("least[1]", "wrong", known=True, findings=["mask"]),
        result("least[2]", "wrong", known=True, findings=["cap"]),
        result("both", "wrong", known=True, findings=["cap", "mask"]),
        result("both", "wrong", "q", known=True, findings=["cap"]),
        result("own", "accepted", known=True, known_reason="Filed."),
        findings=records,
    )
    page = show(run)
    expect(page.locator("main > section").first.locator("tbody th")).to_have_text(
        ["mask", "cap", "refused: needs 8 rows, not N", "Filed."]
    )
    expect(page.locator("#faults tbody tr").nth(1).locator("td")).to_have_text(
        ["wrong, known", "2", "p 1.0; q 1.0"]
    )
    page.locator("#faults .count a").nth(1).click()
    expect(page.locator(NAMES)).to_have_text(["least[2]", "both"])
    expect(page.locator("#record [data-open]")).to_have_attribute("href", "#case=least%5B2%5D&on=p")
    page.evaluate("location.hash = 'case=both&on=p'")
    expect(page.locator("#known summary")).to_have_text(["Finding: mask", "Finding: cap"])
    expect(page.locator("img, [onerror]")).to_have_count(0)


def test_each_count_of_a_feature_lists_as_many_cases(show):
    run = sweep()
    run.results[0].known = True
    run.results += [result(name, "wrong", "assisted") for name in ("c20", "c21")] + [
        result("c22", provider="assisted")
    ]
    run.providers.append(run.providers[0].model_copy(update={"name": "assisted"}))
    run.providers[1].details = {"computed by the harness": "window"}
    page = show(run)
    expect(page.locator("[data-feature=bias] .suspect a")).to_have_text(["✗4", "3 new"])
    expect(page.locator("[data-feature=window] td:last-child a")).to_have_text(["✗2", "✓1"])
    for link in page.locator("[data-feature=bias] a, [data-feature=decode] a, [data-feature=window] a").all():
        link.click()
        expect(page.locator("#found")).to_have_text(f"{link.get_attribute('title').split()[0]} of 75 cases")


def test_a_verdict_and_a_backend_are_found_exactly(show):
    refusal = result("a", "refused", message="wrong shape", kernel="sdpa; harness: paging")
    page = show(run_of(refusal, result("b", "wrong", kernel="sdpa")))
    for fragment, names in {"q=wrong": ["b"], "verdict=refused": ["a"], "backend=sdpa": ["a", "b"]}.items():
        page.evaluate("fragment => location.hash = fragment", fragment)
        expect(page.locator(NAMES), fragment).to_have_text(names)


def test_what_failed_in_the_baseline_too_is_marked_and_not_to_be_bisected(show):
    advice = [("Find the release", "gqa-harness bisect a"), ("Shrink it", "gqa-harness fuzz a")]
    run = run_of(result("a", "wrong", next=advice))
    page = show(run, run, case="a")
    expect(page.locator("#matrix td")).to_contain_text("failing in the baseline too")
    expect(page.locator("dialog pre")).to_have_text(["gqa-harness fuzz a"])


@in_both
def test_wide_tables_and_phones_cut_and_cover_nothing(show):
    names = [f"provider-with-a-long-name-{n}" for n in range(17)]
    worst = [Element(where="here", seen=0, due=1, bound=0)] * 30
    cases = {"a": CaseInfo(features=["cache_indirection"], yaml="line\n" * 60)}
    run = run_of(
        *(result("a", "wrong", name, worst=worst) for name in names), cases=cases, device="CPU (x86_64)"
    )
    run.providers[0].versions = {"onnxruntime-ep-webgpu": "0.4.0", "onnxruntime": "1.32.0"}
    run.results += [result(f"c{n}", provider=names[0]) for n in range(1100)]
    page = show(run)
    fits = "box => box.scrollWidth <= box.clientWidth"
    for width in 1280, 390:
        page.set_viewport_size({"width": width, "height": 700})
        page.evaluate("state => location.hash = state", f"provider={names[-1]}&q={'a' * (width < 400)}")
        expect(page.locator("#matrix thead th").last).to_be_in_viewport()
        expect(page.locator(NAMES).first).to_be_in_viewport()
        for selector in (
            "html",
            "#providers .scroll",
            "#faults .scroll",
            "[data-feature=cache_indirection] th",
        ):
            assert page.locator(selector).evaluate(fits), (width, selector)
    page.locator(NAMES).first.locator("a").click()
    page.locator("dialog").evaluate("box => box.scrollTop = 600")
    page.locator("#close").click(timeout=2000)
