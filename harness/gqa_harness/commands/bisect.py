"""Find the releases at which a case's verdict changes.

Every release in the range is run. Halving the range would miss a fault that came and went.
"""

import argparse
import contextlib
import itertools
import sys
import textwrap
from collections import defaultdict

from packaging.version import Version

from .. import providers
from ..case_files import catalogue
from ..errors import UserError
from ..plugin.options import add_trial_options, settings_of
from ..providers import releases
from ..trials.results import CaseResult
from ..trials.runner import Trial

History = dict[str, CaseResult]  # of one case, by release, oldest first


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="an id of the catalogue, a file, or FILE::ID")
    add("--provider", default="ort-cpu", metavar="NAME", help="one that has releases (default: ort-cpu)")
    add("--from", dest="oldest", type=Version, metavar="X", help="the first release (ONNX Runtime: 1.20)")
    add("--to", dest="newest", type=Version, metavar="X", help="the last release (default: the newest)")
    add(
        "--releases",
        metavar="X,Y,...",
        help="exactly these, in this order; the index is not asked for a list",
    )
    add_trial_options(add)


def chosen_releases(args: argparse.Namespace) -> list[str]:
    provider = providers.create(args.provider, providers.Settings())
    if "@" in args.provider or not provider.package:
        raise UserError("bisect needs a provider that has releases, such as ort-cpu, named without an @")
    if args.releases:
        return [release.strip() for release in args.releases.split(",")]
    oldest = args.oldest or Version(provider.oldest)
    chosen = [
        release
        for release in releases.published(provider.package)
        if oldest <= Version(release) <= (args.newest or Version(release))
    ]
    if not chosen:
        raise UserError(f"{provider.package} has no release for this Python in that range")
    return chosen


def report(histories: list[History]) -> str:
    """Cases with the same verdicts share one table."""
    groups = defaultdict(list)
    for history in histories:
        groups[tuple(result.shown_verdict for result in history.values())].append(history)
    lines = []
    for group in groups.values():
        history = group[0]
        lines += ["", *(next(iter(each.values())).case for each in group)]
        verdicts = {release: result.shown_verdict for release, result in history.items()}
        spans = [list(span) for _, span in itertools.groupby(history, verdicts.get)]
        for span in spans:
            result, label = history[span[0]], span[0] if len(span) == 1 else f"{span[0]} to {span[-1]}"
            message = "" if result.verdict == "pass" else result.message.rpartition("Status Message: ")[2]
            lines.append(
                f"  {label:<20} {result.shown_verdict:<12} {textwrap.shorten(message, 140)}".rstrip()
            )
        changes = ", ".join(span[0] for span in spans[1:])
        lines.append(f"  The verdict changes at {changes}." if changes else "  The verdict never changes.")
    return "\n".join(lines)


def main(args: argparse.Namespace) -> int:
    entries, settings = catalogue.select(args.case), settings_of(args)
    names = chosen_releases(args)
    histories: list[History] = [{} for _ in entries]
    untested = []
    for number, release in enumerate(names, 1):
        print(f"[{number}/{len(names)}] {args.provider}@{release}", file=sys.stderr, flush=True)
        with contextlib.closing(providers.create(f"{args.provider}@{release}", settings)) as provider:
            try:
                provider.start()
            except UserError as error:
                print(f"  {error}", file=sys.stderr)
                untested.append(release)
                continue
            for entry, history in zip(entries, histories, strict=True):
                trial = Trial(entry, args.seed, args.reference, args.memory_limit, diagnose=False)
                history[release] = trial.run(provider)
    if len(untested) == len(names):
        raise UserError("none of the releases could start, for the reasons above")
    print(report(histories))
    if untested:
        print(f"\nNot tested, as they could not start: {', '.join(untested)}.")
    return 0
