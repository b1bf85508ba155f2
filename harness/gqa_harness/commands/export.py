"""Write a case as a model, tensors and a script that needs only NumPy and the runtime."""

import argparse
import contextlib
import sys
from pathlib import Path

from .. import providers
from ..errors import UserError
from ..exporting.export import SCRIPT, Export, folder_name, scriptable
from ..loading import catalogue
from ..plugin.options import add_trial_options, settings_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="ID, FILE or FILE::ID; several cases get a folder each")
    add("--provider", default="ort-cpu", metavar="NAME", help="what the script runs on (default: ort-cpu)")
    add("-o", "--output", type=Path, metavar="DIR", help="default: a folder for each case under exported")
    add("--no-run", action="store_true", help="do not start the provider, as when it is on another machine")
    add_trial_options(add)


def main(args: argparse.Namespace) -> int:
    entries = catalogue.select(args.case)
    if len({entry.case.id for entry in entries}) < len(entries):
        raise UserError(f"two files under {args.case} use the same id; export them one by one")
    with contextlib.closing(providers.create(args.provider, settings_of(args))) as created:
        provider = scriptable(created)
        if not args.no_run:
            try:
                provider.start()
            except UserError as error:
                raise UserError(f"{error}\nTo export for another machine, add --no-run.") from None
        for entry in entries:
            folder = args.output
            if folder is None or len(entries) > 1:
                folder = (folder or Path("exported")) / folder_name(entry.case.id)
            export = Export(entry, args.seed, args.reference, args.memory_limit, diagnose=False)
            try:
                result = export.write(provider, folder, run=not args.no_run)
            except OSError as error:
                raise UserError(f"cannot write to {folder}: {error.strerror}") from None
            print(folder / SCRIPT, flush=True)
            if result:
                print(f"  {entry.case.id}: {result.verdict} on {provider.name}", file=sys.stderr)
    return 0
