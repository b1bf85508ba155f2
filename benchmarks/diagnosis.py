"""Measures the diagnosis: how often it is right, and what it costs."""

import argparse
import functools
import random
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from gqa_harness import providers
from gqa_harness.case_files import catalogue
from gqa_harness.case_files.entry import Entry
from gqa_harness.cases.schema import Case
from gqa_harness.diagnosing import diagnosis
from gqa_harness.faults import FAULTS
from gqa_harness.faults.corners import CORNERS
from gqa_harness.faults.fault import Fault
from gqa_harness.judge.compare import compare
from gqa_harness.operators.base import exact_outputs
from gqa_harness.trials.audit import reaches
from gqa_harness.trials.runner import Trial

NOISE = 0.5  # of the size that the references give: about that of a real kernel's rounding


@functools.cache
def valid_cases() -> list[Entry]:
    return [
        entry for entry in catalogue.load_all() if not entry.case.expect and "long" not in entry.case.tags
    ]


def said_of(entry: Entry, fault: Fault, without: Fault | None = None) -> str | None:
    """The diagnosis of the first step that a kernel with the fault fails, if there is one."""
    before, rng = None, np.random.default_rng(0)
    for step in Trial(entry, 0, "numpy").true_steps():
        if not (faulty := fault.attempt(step.call, before)):
            return None
        for name, each in faulty.items():
            if each.noise is not None:
                size = NOISE * each.noise[..., :1] / each.values.shape[-1] ** 0.5
                most = np.nan_to_num(each.bound, posinf=0) / 2
                noise = (rng.normal(size=each.values.shape) * size).clip(-most, most)
                faulty[name] = replace(each, values=each.values + noise)
        outputs = exact_outputs(faulty)
        if compare(step.expected, outputs).wrong:
            diagnosis.FAULTS = [each for each in FAULTS if each is not without]
            return diagnosis.diagnose_call(entry.features, step.call, before, step.expected, outputs)
        before = step.call
    return None


def outcome(said: str, says: str) -> str:
    names = said.partition(diagnosis.MATCHES)[2].removesuffix(", on a single number").split(", or with ")
    if names == [""]:
        return "no name"
    if says in names:
        return "right, alone" if len(names) == 1 else "right, among others"
    return "among more than three" if "more of the seeded" in said else "wrong name"


def naming(per_fault: int) -> None:
    entries, rng = [entry for entry in valid_cases() if entry.work <= 3e7], random.Random(0)
    counts = {name: Counter[str]() for name in ("seeded", "in one corner", "unknown to the diagnosis")}
    for fault in FAULTS:
        fitting, found = [entry for entry in entries if fault.applies(entry.features)], 0
        for entry in rng.sample(fitting, min(len(fitting), 8 * per_fault)):
            if found < per_fault and (said := said_of(entry, fault)) is not None:
                found += 1
                counts["seeded"][result := outcome(said, fault.says)] += 1
                if result == "wrong name":
                    print(f"{entry.case.id}, {fault.says}: {said}")
                # A name that tied with the true one is no lie: that fault gives the same values.
                blind = outcome(said_of(entry, fault, without=fault) or "", fault.says)
                ties = result in ("right, among others", "among more than three") and blind != "no name"
                counts["unknown to the diagnosis"]["a fault with the same values" if ties else blind] += 1
    for corner in CORNERS:
        fitting = [entry for entry in valid_cases() if "sizes" in entry.case.tags and reaches(entry, corner)]
        for entry in rng.sample(fitting, min(len(fitting), 2 * per_fault)):
            fault = rng.choice([fault for fault in corner.faults if fault.applies(entry.features)])
            if (said := said_of(entry, fault)) is not None:
                counts["in one corner"][outcome(said, fault.says)] += 1
    diagnosis.FAULTS = FAULTS
    for name, count in counts.items():
        shares = ", ".join(f"{what} {n} ({n / count.total():.1%})" for what, n in count.most_common())
        print(f"{name}, {count.total()} failures: {shares}", flush=True)


def failing_run(every: int) -> None:
    """ONNX Runtime's CPU provider as a `backend:`, right and with each of two faults in every output."""
    entries = [entry for entry in valid_cases() if entry.operator.marker in ("gqa", "attention")][::every]
    taken = {}
    for fault in ("none", "scale", "noise"):
        provider = providers.create("backend:benchmarks.spoilt", providers.Settings(options={"fault": fault}))
        provider.start()
        start = time.perf_counter()
        results = [Trial(entry).run(provider) for entry in entries]
        taken[fault] = time.perf_counter() - start
        provider.close()
        wrong = [result for result in results if result.verdict == "wrong"]
        named = sum(diagnosis.MATCHES in result.diagnosis for result in wrong)
        print(
            f"fault {fault}: {len(entries)} cases, {len(wrong)} wrong, {named} named; "
            f"{taken[fault]:.1f} s, {taken[fault] / taken['none']:.2f} times the right one"
        )


def long_steps() -> None:
    (fault,) = (fault for fault in FAULTS if fault.says == "softcap ignored")
    for past, new, rotary in (131071, 1, 0), (131071, 1, 1), (0, 4096, 0), (0, 4096, 1):
        settings = {"heads": {"query": 32, "kv": 8, "size": 128}, "past": [past], "steps": [{"new": [new]}]}
        attributes = {"softcap": 2, "do_rotary": rotary}
        case = Case.model_validate({"id": "long", "attributes": attributes, **settings})
        step = Trial(entry := Entry.of(case), 0, "numpy").step(0, None, frozenset())
        start = time.perf_counter()
        right, reference = step.expected, time.perf_counter() - start
        outputs = exact_outputs(fault.attempt(step.call, None))
        start = time.perf_counter()
        said = diagnosis.diagnose_call(entry.features, step.call, None, right, outputs)
        taken = time.perf_counter() - start
        print(
            f"{new} new tokens on {past}{', rotary' * rotary}: {taken:.1f} s, "
            f"{taken / reference:.1f} times the NumPy reference; {said}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("naming", "failing-run", "long"))
    parser.add_argument("--per-fault", type=int, default=15, help="failures to name for each seeded fault")
    parser.add_argument("--every", type=int, default=5, help="run every so many cases")
    args = parser.parse_args()
    with np.errstate(all="ignore"):
        if args.part == "naming":
            naming(args.per_fault)
        elif args.part == "failing-run":
            failing_run(args.every)
        else:
            long_steps()


if __name__ == "__main__":
    main()
