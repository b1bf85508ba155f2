"""The text that goes with a short script, as Markdown."""

import platform
import re

from ...case_files.entry import Entry
from ...diagnosing.diagnosis import MATCHES, diagnose_call
from ...judge.outcome import Ran
from ...providers.base import Identity
from ...trials.results import FindingInfo
from ...writing import SEAL, sealed
from .script import Script

FIRST_LINE = f"<!-- Written by gqa-harness export --short ({SEAL}) -->"
SAYS = {
    "wrong": "gives a wrong result",
    "refused": "refuses valid input",
    "accepted": "accepts invalid input",
}


def _plain(text: str) -> str:
    """A user's text on one line, with nothing that Markdown would act on."""
    return re.sub(r"([\\`*_\[\]<>#&|@~])", r"\\\1", " ".join(text.split()))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def bug_report(entry: Entry, name: str, identity: Identity, script: Script, known: list[FindingInfo]) -> str:
    """`entry` is the case before it was shrunk. `known` are the findings that the shrunk one matches."""
    failure, case = script.failure, entry.case
    judgement, call = failure.judgement, failure.step.call
    diagnosis = ""
    if judgement.explanations and isinstance(failure.outcome, Ran):
        expected, outputs = failure.step.expected, failure.outcome.outputs
        diagnosis = diagnose_call(entry.features, call, None, expected, outputs)
    versions = identity.versions | {"Python": platform.python_version()}
    facts = {
        "Versions": ", ".join(f"{package} {version}" for package, version in versions.items()),
        "Device": f"{identity.device}, {platform.system()}",
        "Backend": judgement.backends[-1] or "",
        "Shrunk from": f"the case {case.id}. {case.why}",
        # A plain description, such as "all NaN", may hold only on the harness's poisoned buffers.
        "Diagnosis": f"The output {diagnosis}." if diagnosis.startswith(MATCHES) else "",
        "Known cause": " ".join(
            " ".join([f"{each.title}.", *(text for text in each.text if text.startswith("Cause"))])
            for each in known
        ),
        "Seen on": "; ".join(each.seen for each in known),
        "Not seen on": "; ".join(each.not_seen for each in known if each.not_seen),
        "Upstream": " ".join(link for each in known for link in each.links),
    }
    needs = "NumPy, onnx and the runtime" if "from onnx " in script.text else "NumPy and the kernel"
    parts = [
        FIRST_LINE,
        f"# {_plain(f'{case.op} on {name}')} {SAYS.get(judgement.verdict, 'crashes')}",
        f"**The rule:** {script.claim.rule}",
        "\n".join(f"- **{label}:** {_plain(text)}" for label, text in facts.items() if text),
        f"This script needs {needs}. It was run, exited with 1, and printed:",
        _fenced(script.printed, "text"),
        _fenced(script.text, "python"),
    ]
    return sealed("\n\n".join(parts) + "\n")
