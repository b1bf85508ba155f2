"""Merge runs into one report, and compare it with a baseline."""

import argparse
from pathlib import Path

from ..errors import UserError
from ..report import files
from ..report.baseline import KINDS, compare
from ..report.merge import merge
from ..report.table import plural, tabulate, title
from ..trials.requiring import UNPROVEN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RESULTS", help="a results.json, or its folder")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for index.html, results.json and summary.md",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        action="append",
        metavar="OLD",
        help="an earlier results.json (may repeat); exit with 1 if the run is worse, or was cut short",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also exit with 1 if a case that passed in the baseline was not run",
    )


def main(args: argparse.Namespace) -> int:
    if args.strict and not args.baseline:
        raise UserError("--strict has nothing to compare with. Add --baseline OLD/results.json.")
    files.claim(args.output, summary=True)
    run = merge([files.read(path) for path in args.runs])
    comparison = compare(run, merge([files.read(path) for path in args.baseline])) if args.baseline else None
    files.write(run, args.output, comparison, summary=True)

    table = tabulate(run)
    results, providers = plural(len(run.results), "result"), plural(len(table.columns), "provider")
    print(f"{title(table)} in {results} from {providers}")
    for doubt in table.doubts:
        print(doubt)
    if not run.complete:
        print("Incomplete: a run was cut short")
    if comparison:
        print(f"{comparison.headline} since the baseline")
        if account := comparison.account(run):
            print(f"  {account}")
        for kind, changes in comparison.changes.items():
            if changes:
                print(f"  {KINDS[kind]}: {len(changes):,}")
    print(f"Report: {args.output / files.PAGE}")
    if not comparison:
        return 0
    return 1 if comparison.fails(args.strict) else 0 if table.proven else UNPROVEN
