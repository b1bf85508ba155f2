"""One case to its short script and bug report."""

import time
from dataclasses import replace
from pathlib import Path

from ...errors import UserError
from ...fuzzing.shrink import Attempt, Bench, shrink
from ...providers.hosted import Hosted
from ...running import known
from . import bug_report, script
from .claims import NotShort

SCRIPT, REPORT = "short.py", "short.md"
FIRST_LINES = {SCRIPT: script.FIRST_LINE, REPORT: bug_report.FIRST_LINE}


def write(provider: Hosted, bench: Bench, failure: Attempt, seconds: float, folder: Path) -> script.Script:
    """Raises NotShort, and has then written nothing."""
    for name, first_line in FIRST_LINES.items():
        if (path := folder / name).exists() and not path.read_bytes().startswith(first_line.encode()):
            raise UserError(
                f"{path} is in the way, and is no part of an earlier export; choose another folder"
            )
    shrunk = shrink(bench, failure, time.monotonic() + seconds)[0] if failure.shrinkable else failure
    try:
        made = script.short_script(provider, shrunk)
    except NotShort:
        if shrunk is failure:
            raise
        # The least case may show the fault only with the harness's guard bands and poison.
        made = script.short_script(provider, shrunk := failure)
    identity = provider.start()
    listings = known.applying(known.shipped(provider.family), provider.name, identity.versions)
    reason = replace(bench, listings=listings).attempt(shrunk.entry, shrunk.seed).result.known_reason
    matched = [
        each for each in listings if each.failure.reason in reason and each.failure.covers(shrunk.entry)
    ]
    report = bug_report.bug_report(failure.entry, provider.name, identity, made, matched)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SCRIPT).write_text(made.text, encoding="utf-8")
    (folder / REPORT).write_text(report, encoding="utf-8")
    return made
