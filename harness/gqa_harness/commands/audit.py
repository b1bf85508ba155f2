"""Show which cases catch which seeded faults."""

import argparse
import sys

from ..faults import FAULTS
from ..loading import catalogue
from ..plugin.options import add_memory_limit, seed
from ..running.audit import Audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cases", nargs="*", metavar="CASES", help="files, folders or ids (default: the catalogue)"
    )
    parser.add_argument(
        "--all", action="store_true", help="list every case that catches a fault, not the first 3"
    )
    parser.add_argument(
        "--quick", action="store_true", help="skip the search for features that move no result"
    )
    parser.add_argument("--seed", type=seed, default=0, metavar="N", help="seed of the inputs")
    add_memory_limit(parser.add_argument)


def main(args: argparse.Namespace) -> int:
    entries = [entry for what in args.cases for entry in catalogue.select(what)]
    entries = entries or [entry for entry in catalogue.load_all() if "long" not in entry.case.tags]
    audit = Audit(enough=None if args.all else 1 if args.quick else 3, memory_limit=args.memory_limit)
    audit.add_all(entries, args.seed, not args.quick, progress=lambda text: print(text, file=sys.stderr))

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
    # A user's few cases are not meant to catch everything. The catalogue is.
    return int(bool(missed) and not args.cases)
