"""Merge runs into one report, and compare it with a baseline."""

import argparse
from pathlib import Path

from ..errors import UserError
from ..report import files, known_file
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
        "--write-known", type=Path, metavar="FILE", help="write known failures that excuse these results"
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also exit with 1 if a case that passed in the baseline was not run",
    )


def main(args: argparse.Namespace) -> int:
    if args.strict and not args.baseline:
        raise UserError("--strict has nothing to compare with. Add --baseline OLD/results.json.")
    if not (args.output or (args.write_known and not args.baseline)):
        raise UserError("name a folder for the report with -o DIR")
    if args.output:
        files.claim(args.output, summary=True)
    run = merge([files.read(path) for path in args.runs])
    if args.write_known:
        known_file.claim(args.write_known)
        print(f"{args.write_known}: {plural(known_file.write(run, args.write_known), 'known failure')}")
    if not args.output:
        return 0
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
