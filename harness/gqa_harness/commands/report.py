"""Merge runs into one report, and compare it with a baseline."""

import argparse
from pathlib import Path

from ..errors import UserError
from ..report import files
from ..report.baseline import KINDS, compare
from ..report.merge import merge
from ..report.table import headline, plural, tabulate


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
        help="an earlier results.json (may repeat); exit with 1 if a case that passed there fails now",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also exit with 1 if a case that passed in the baseline is now unsupported or was not run, "
        "or if the run was cut short",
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
    print(f"{headline(table)} in {results} from {providers}")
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
    fatal = ("regressed", "lost", "expanded", "missing") if args.strict else ("regressed",)
    unproven = not run.results or (args.strict and not run.complete)
    return int(comparison is not None and (unproven or any(comparison.changes[kind] for kind in fatal)))
