"""Write a case as a model, tensors and a script that needs only NumPy and the runtime."""

import argparse
import contextlib
import sys
from pathlib import Path

from .. import providers
from ..case_files import catalogue
from ..case_files.entry import Entry
from ..errors import UserError
from ..exporting.export import Export, folder_name
from ..exporting.folder import SCRIPT, claim
from ..exporting.short import regression, writing
from ..exporting.short.claims import NotShort
from ..fuzzing.shrink import Bench
from ..plugin.options import add_trial_options, positive, settings_of
from ..providers.hosted import Hosted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="ID, FILE or FILE::ID; several cases get a folder each")
    add("--provider", default="ort-cpu", metavar="NAME", help="what the script runs on (default: ort-cpu)")
    add("-o", "--output", type=Path, metavar="DIR", help="default: a folder for each case under exported")
    either = parser.add_mutually_exclusive_group().add_argument
    either(
        "--no-run", action="store_true", help="do not start the provider, as when it is on another machine"
    )
    either("--short", action="store_true", help="shrink a failing case to one script and a bug report")
    either("--as", dest="form", choices=["pytest"], help="one regression test with nothing of ours in it")
    add("--shrink-seconds", type=positive, default=60, metavar="N", help="with --short or --as (default: 60)")
    add_trial_options(add)


def main(args: argparse.Namespace) -> int:
    entries = catalogue.select(args.case)
    if len({entry.case.id for entry in entries}) < len(entries):
        raise UserError(f"two files under {args.case} use the same id; export them one by one")
    if args.output and len(entries) == 1:
        folders = [args.output]
    else:
        folders = [(args.output or Path("exported")) / folder_name(entry.case.id) for entry in entries]
    for entry, folder in zip(entries, folders, strict=True):
        if args.form:
            regression.claim(regression.path_of(entry.case.id, folder))
        else:
            (writing.claim if args.short else claim)(folder)
    with contextlib.closing(providers.create(args.provider, settings_of(args))) as provider:
        if not args.no_run:
            try:
                provider.start()
            except UserError as error:
                raise UserError(f"{error}\nTo export for another machine, add --no-run.") from None
        written = 0
        for entry, folder in zip(entries, folders, strict=True):
            try:
                written += (_test if args.form else _short if args.short else _full)(
                    entry, provider, folder, args
                )
            except OSError as error:
                raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    if not written:
        raise UserError("no script was written")
    return 0


def _full(entry: Entry, provider: Hosted, folder: Path, args: argparse.Namespace) -> bool:
    export = Export(entry, args.seed, args.reference, args.memory_limit, diagnose=False)
    result = export.write(provider, folder, run=not args.no_run)
    print(folder / SCRIPT, flush=True)
    if result:
        print(f"  {entry.case.id}: {result.verdict} on {provider.name}", file=sys.stderr)
    return True


def _test(entry: Entry, provider: Hosted, folder: Path, args: argparse.Namespace) -> bool:
    bench = Bench(provider, [], args.reference, args.memory_limit)
    attempt, path = bench.attempt(entry, args.seed), regression.path_of(entry.case.id, folder)
    print(f"{entry.case.id}: {attempt.result.verdict} on {provider.name}", file=sys.stderr)
    try:
        if attempt.result.verdict in ("unsupported", "timeout"):
            raise NotShort(f"the provider does not run it: {attempt.result.message}")
        writing.from_least(bench, attempt, args.shrink_seconds, lambda x: regression.write(provider, x, path))
    except NotShort as why:
        print(f"  no test, as {why}", file=sys.stderr)
        return False
    print(path)
    return True


def _short(entry: Entry, provider: Hosted, folder: Path, args: argparse.Namespace) -> bool:
    bench = Bench(provider, [], args.reference, args.memory_limit)
    attempt = bench.attempt(entry, args.seed)
    status = f"{entry.case.id}: {attempt.result.verdict} on {provider.name}"
    print(
        f"{status}, {'shrinking it' if attempt.failed else 'so there is no fault to show'}", file=sys.stderr
    )
    if not attempt.failed:
        return False
    try:
        script = writing.write(provider, bench, attempt, args.shrink_seconds, folder)
    except NotShort as why:
        print(f"  no short script, as {why}. Export it without --short.", file=sys.stderr)
        return False
    print(folder / writing.SCRIPT, folder / writing.REPORT, sep="\n", flush=True)
    print(f"  it was run, and reproduces the fault: {' '.join(script.printed.split())}", file=sys.stderr)
    return True
