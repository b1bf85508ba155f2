"""Small runs for the report's tests."""

from gqa_harness.trials.results import CaseResult, ProviderInfo, Run

# Markup, a template, a Markdown link and mention, a table's bar, and text beyond ASCII.
AWKWARD = "</script><!--<img src=x onerror='window.ran=1'>\"{{7*7}} `a` [b](c) @d | e \\| f &amp; #g=%41+ é😀"


def result(case="a", verdict="pass", provider="p", **fields):
    return CaseResult(case=case, provider=provider, verdict=verdict, **fields)


def run_of(*results, release="1.0", device="cpu", **fields):
    names = dict.fromkeys(r.provider for r in results)
    providers = [ProviderInfo(name=name, versions={"runtime": release}, device=device) for name in names]
    return Run(providers=providers, results=list(results), **fields)
