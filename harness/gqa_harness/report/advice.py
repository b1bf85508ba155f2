"""What to try next with a new failure."""

import argparse
import functools
import shlex

from .. import providers
from ..errors import UserError
from ..providers.hosted import Hosted
from ..trials.results import CaseResult

PASSED_ON = ("--provider-option", "--operator", "--seed", "--reference", "--step-timeout", "--memory-limit")


def next_steps(result: CaseResult) -> list[tuple[str, str]]:
    """Each is a purpose and a command, made from the command that repeats the result."""
    try:
        words = shlex.split(result.command)
    except ValueError:
        return []
    if words[:2] == ["gqa-harness", "check"]:
        return [("Write the first wrong call as a case", f"{result.command} --save-case bug.yaml")]
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--case", "--provider", *PASSED_ON):
        parser.add_argument(flag, action="append", nargs="?", default=[], dest=flag)
    given = vars(parser.parse_known_args(words)[0])
    if words[:2] != ["gqa-harness", "run"] or not (any(given["--case"]) and any(given["--provider"])):
        return []
    if len(given["--case"]) > 1:  # it does not fail alone, and the other commands take one case
        return []
    name, file = given["--provider"][0], "" if words[2].startswith("--") else f"{words[2]}::"
    options = [f"{flag}={value}" for flag in PASSED_ON for value in given[flag]]

    def command(verb: str, provider: str) -> str:
        case = f"{file}{result.case}"
        ending = [*options, "--", case] if case.startswith("-") else [*options, case]
        return shlex.join(["gqa-harness", verb, "--provider", provider, *ending])

    scriptable, has_releases = _abilities(name)
    steps = [("Shrink it to the features that matter", command("fuzz", name))] * (
        result.verdict != "accepted"
    )
    steps += [("Find the release that broke it", command("bisect", name.partition("@")[0]))] * has_releases
    return steps + [("Write a reproducer", command("export", name))] * scriptable


@functools.cache
def _abilities(name: str) -> tuple[bool, bool]:
    try:
        provider = providers.create(name, providers.Settings())  # which starts nothing
    except UserError:
        return False, False
    hosted = isinstance(provider, Hosted) and provider
    return bool(hosted and hosted.runtime != "kernel"), bool(hosted and hosted.package)
