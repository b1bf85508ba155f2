"""The closing lines on what a provider was judged on, and on what it was not."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from ..case_files.coverage import PHASES, Coverage, phase_of
from ..features import FEATURES
from ..report.table import plural
from ..trials.results import CaseResult, LeftOut, ProviderInfo

Sizes = dict[str, Any]  # of one case, from `sizes_of`
JUDGED = ("pass", "wrong")  # the verdicts for which values were compared
MANY = 20  # declined cases, from which a declaration is worth a hint


def by_reason(left_out: Mapping[str, tuple[str, list[str]]]) -> list[LeftOut]:
    cases = defaultdict[str, list[str]](list)
    for case, (why, _) in left_out.items():
        cases[why].append(case)
    return [
        LeftOut(why=why, cases=ids, features=sorted({name for case in ids for name in left_out[case][1]}))
        for why, ids in sorted(cases.items(), key=lambda each: -len(each[1]))
    ]


def sentences(
    info: ProviderInfo,
    results: Sequence[CaseResult],
    sizes: Mapping[str, Sizes],
    whole: bool,
    foreseen: Container[str],
) -> list[str]:
    """The run is `whole` if it had all of each covering array that it touched."""
    compared = [
        r for r in results if r.verdict in JUDGED and not r.warning and not r.message.startswith("refused")
    ]
    judged = [sizes[result.case] for result in compared if sizes[result.case]["steps"]]
    intended = Coverage((sizes[result.case] for result in results), intended=True)
    missing = list(intended.missing_in(Coverage(judged)))
    covered, lacking = _extent(judged) if judged else [], []
    if intended:
        share = f"{len(intended) - len(missing):,} of " if missing else "all " * whole
        covered += [f"{share}{len(intended):,} combinations of a feature, a type, a phase and two sizes"]
    if judged and (absent := set(PHASES) - {phase_of(step) for case in judged for step in case["steps"]}):
        lacking += [f"any {' or '.join(sorted(absent))}"]
    if intended and not whole:
        lacking += ["the rest of the covering arrays"]
    if missing:
        lacking += [f"{plural(len(missing), 'combination')}, such as {min(missing)}"]
    if info.left_out:
        count, most = sum(len(each.cases) for each in info.left_out), info.left_out[0]
        lacking += [f"{plural(count, 'case')} left out, {len(most.cases):,} of them as {most.why}"]
    lines = [
        f"{title}: {'; '.join(parts)}"
        for title, parts in (("covered", covered), ("not covered", lacking))
        if parts
    ]
    declined = [
        sizes[result.case]
        for result in results
        if result.verdict == "unsupported" and result.message not in foreseen
    ]
    if info.name.startswith("kernel:") and judged and (hints := list(_declarations(judged, declined))):
        remedy = f"declare {', '.join(hints)} to get more that fit"
        lines += [f"the kernel declined {plural(len(declined), 'case')}; {remedy}"]
    return lines


def _extent(judged: list[Sizes]) -> list[str]:
    steps = [step for case in judged for step in case["steps"]]
    heads = sorted({step["size"] for step in steps})
    most = {
        "prompts": max((step["rows"] for step in steps if phase_of(step) == "prompt"), default=0),
        "pasts": max(step["past"] for step in steps),
        "batches": max(step["batch"] for step in steps),
    }
    return [
        ", ".join(sorted({case["dtype"] for case in judged})),
        f"heads of {', '.join(map(str, heads))}" if len(heads) < 5 else f"heads of {heads[0]} to {heads[-1]}",
        ", ".join(f"{name} up to {size:,}" for name, size in most.items() if size),
    ]


def _declarations(judged: list[Sizes], declined: list[Sizes]) -> Iterator[str]:
    """Those that would have spared the kernel most of what it declined, and nothing that it took."""
    spared: dict[str, set[int]] = {}
    for keyword, axis in (
        ("head_sizes", "size"),
        ("groups", "group"),
        ("kv_heads", "kv"),
        ("block_sizes", "block"),
    ):
        taken = {step[axis] for case in judged for step in case["steps"]} - {0}
        others = {
            n
            for n, case in enumerate(declined)
            if any(step[axis] not in {0, *taken} for step in case["steps"])
        }
        spared[f"{keyword}={sorted(taken)}"] = others
    for feature in FEATURES.keys() - {name for case in judged for name in case["features"]}:
        spared[feature] = {n for n, case in enumerate(declined) if feature in case["features"]}
    left, without = set(range(len(declined))), []
    while len(spared[best := max(sorted(spared), key=lambda name: len(spared[name] & left))] & left) >= MANY:
        left -= spared[best]
        if best in FEATURES:
            without.append(best)
        else:
            yield best
    if without:
        yield f"without={without}"
