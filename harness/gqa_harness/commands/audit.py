"""Show what cases cover, and which of them catch which seeded faults."""

import argparse
import functools
import itertools
import sys
from collections import Counter
from pathlib import Path

from gqa_references.arithmetic import KINDS

from ..case_files import catalogue
from ..case_files.coverage import Coverage, sizes_of
from ..case_files.entry import Entry
from ..faults import FAULTS
from ..faults.corners import CORNERS
from ..features import DTYPES
from ..operators import OPERATORS
from ..plugin.covered import JUDGED
from ..plugin.options import add_memory_limit, seed
from ..report import files
from ..trials.audit import Audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASES", help="files, folders or ids (default: the catalogue)")
    add("--all", action="store_true", help="list every case that catches a fault, not the first 3")
    add("--quick", action="store_true", help="skip the search for features that move no result")
    add("--coverage", action="store_true", help="print only which features meet which sizes")
    add(
        "--judged",
        type=Path,
        metavar="RESULTS",
        help="print only the coverage of the cases that each provider of a run has judged",
    )
    add(
        "--arithmetic",
        action="append",
        default=[],
        choices=KINDS,
        help="print only the faults that this declared arithmetic lets through; repeats",
    )
    add("--seed", type=seed, default=0, metavar="N", help="seed of the inputs")
    add_memory_limit(add)


def main(args: argparse.Namespace) -> int:
    entries = [entry for what in args.cases for entry in catalogue.select(what)]
    for entry in entries:
        entry.check_size(args.memory_limit)
    entries = entries or [entry for entry in catalogue.load_all() if "long" not in entry.case.tags]
    if args.judged:
        _print_judged(entries, args.judged, bool(args.cases))
        return 0
    if args.arithmetic:
        _print_let_through(entries, args)
        return 0
    # A user's few cases are not meant to cover or catch everything. The catalogue is.
    gaps = _print_coverage(entries, with_gaps=args.coverage or not args.cases)
    if not args.coverage:
        audit = Audit(enough=None if args.all else 1 if args.quick else 3, memory_limit=args.memory_limit)
        audit.add_all(entries, args.seed, not args.quick, _progress)
        arrays = [each for op in {entry.case.op for entry in entries} for each in _arrays(op)]
        audit.add_corners(entries, arrays, args.seed, _progress)
        gaps += _print_corners(audit) + _print_faults(audit)
    return int(bool(gaps) and not args.cases)


def _progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _print_coverage(entries: list[Entry], with_gaps: bool = True) -> int:
    """Only for the features and types that the cases use. Returns how many combinations are missing."""
    gaps = 0
    for op in OPERATORS:
        own = [entry for entry in entries if entry.case.op == op and "rejection" not in entry.features]
        covered, required = (
            Coverage(map(sizes_of, own)),
            Coverage(map(sizes_of, _arrays(op) if own else ()), intended=True),
        )
        used = {(feature, dtype) for _, feature, dtype, _ in covered.pairs}
        unused = sorted({key[1] for key in required.pairs} - {feature for feature, _ in used})
        for key in [key for key in required.pairs if key[1:3] not in used]:
            del required.pairs[key]
        if not required:
            continue
        missing = list(required.missing_in(covered))
        gaps += len(missing)
        print(
            f"{op}: {len(own):,} cases cover {len(required) - len(missing):,} of {len(required):,} "
            "combinations of a feature, a type, a phase and two classes of sizes"
        )
        for feature, count in sorted(Counter(each.feature for each in missing).items()) * with_gaps:
            print(
                f"  {count:>5,} missing, such as {min(each for each in missing if each.feature == feature)}"
            )
        if unused and with_gaps:
            print(f"  not counted, as no case has them: {', '.join(unused)}")
    return gaps


@functools.cache
def _arrays(op: str) -> list[Entry]:
    """The operator's covering arrays, for a provider that takes everything."""
    files, marker = catalogue.files_in(catalogue.BUNDLED / "sizes"), OPERATORS[op].marker
    return [
        entry for file in files for entry in catalogue.from_catalogue(file, wanted=lambda own: marker in own)
    ]


def _print_judged(entries: list[Entry], results: Path, named: bool) -> None:
    """Unless the user has `named` the cases, those of the run are looked up by their ids."""
    run = files.read(results)
    ran = entries if named else catalogue.load_all(patterns=list(run.cases))
    valid = [entry for entry in ran if "rejection" not in entry.features]
    for provider in run.providers:
        ids = {each.case for each in run.results if each.provider == provider.name and each.verdict in JUDGED}
        judged = [entry for entry in valid if entry.case.id in ids]
        print(f"{provider.name} has judged {len(judged):,} of {len(valid):,} valid cases")
        _print_coverage(judged)
        for op in dict.fromkeys(entry.case.op for entry in judged):
            sized = {name for entry in _arrays(op) for name in entry.fitted}
            met, offered = (
                _feature_pairs([e for e in some if e.case.op == op], sized) for some in (judged, entries)
            )
            used = {name for entry in judged if entry.case.op == op for name in entry.features}
            if missing := {pair for pair in offered - met if used.issuperset(pair)}:
                pairs = ", ".join(" with ".join(pair) for pair in sorted(missing))
                print(f"{op}: judged apart, but never together: {pairs}")


def _feature_pairs(entries: list[Entry], among: set[str]) -> set[tuple[str, ...]]:
    kinds = {entry.features & {*among, *DTYPES} for entry in entries if "rejection" not in entry.features}
    return {pair for features in kinds for pair in itertools.combinations(sorted(features), 2)}


def _print_let_through(entries: list[Entry], args: argparse.Namespace) -> None:
    default, declared = (Audit(1, args.memory_limit, frozenset(kinds)) for kinds in ((), args.arithmetic))
    default.add_all(entries, args.seed, False, _progress)
    caught = [key for key, cases in default.catches.items() if cases]
    declared.catches = {key: ["missed anyway"] for key in default.missed}  # so that these are not run again
    declared.add_all(entries, args.seed, False, _progress)
    for says, dtype in sorted(declared.missed):
        print(f"let through in {dtype}: {says}")
    print(
        f"{', '.join(args.arithmetic)} lets through {len(declared.missed)} of the {len(caught)} faults that "
        "these cases catch otherwise, counting each dtype"
    )


def _print_corners(audit: Audit) -> int:
    for corner in CORNERS:
        faults = {key[1:]: case for key, case in audit.corners.items() if key[0] == corner.says}
        missed = [key for key, case in faults.items() if not case]
        if len(missed) == len(faults):  # no case reaches the corner, which the total shows
            continue
        print(f"only {corner.says}: {len(faults) - len(missed)} of {len(faults)} faults caught")
        for says, op in missed:
            print(f"  MISSED on {op}: {says}")
    return sum(not case for case in audit.corners.values())


def _print_faults(audit: Audit) -> int:
    applied = 0
    for fault in FAULTS:
        rows = sorted((dtype, cases) for (says, dtype), cases in audit.catches.items() if says == fault.says)
        applied += bool(rows)
        if rows:
            print(fault.says)
        for dtype, cases in rows:
            print(f"  {dtype:<9}{'caught by ' + ', '.join(cases) if cases else 'MISSED'}")
    for entry, feature in audit.idle:
        print(f"warning: {entry.mistake(f'{feature} is on, but does not move the result')}")
    missed = len({says for says, _ in audit.missed})
    print(
        f"{applied - missed} of the {applied} faults that apply are caught in every dtype, {missed} missed, "
        f"{len(FAULTS) - applied} do not apply; {len(audit.idle)} warnings"
    )
    print(f"{sum(map(bool, audit.corners.values()))} of {len(audit.corners)} faults in one corner are caught")
    return missed
