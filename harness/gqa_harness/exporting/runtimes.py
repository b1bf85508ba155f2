"""The script for a provider, and the settings that it reads."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.catalogue import Entry
from ..cases.features import TRAITS
from ..errors import UserError
from ..providers import Provider, messages
from ..providers.hosted import Hosted
from ..providers.worker import ort_refusals

PARTS = Path(__file__).parent / "script"
# For each runtime of a worker: its part of the script, and its execution provider if that is fixed.
RUNTIMES = {
    "ort": ("ort", "CPUExecutionProvider"),
    "ort_cuda": ("ort", "CUDAExecutionProvider"),
    "ort_plugin": ("ort", None),
    "openvino": ("openvino", None),
    "backend": ("backend", None),
}
IMPORT = re.compile(r"^(?:import \w+|from [\w.]+ import .+)\n", re.MULTILINE)


def scriptable(provider: Provider) -> Hosted:
    if isinstance(provider, Hosted) and provider.runtime in RUNTIMES and provider.choice.variant != "static":
        return provider
    raise UserError(
        f"there is no script for {provider.name}; `--provider ort-cpu` writes the model and its tensors"
    )


def script(provider: Hosted) -> str:
    """The judge and the runtime's part as one file, with the imports of both at its top."""
    judge, runtime = (
        (PARTS / f"{part}.py").read_text(encoding="utf-8")
        for part in ("judge", RUNTIMES[provider.runtime][0])
    )
    lines = {line for line in IMPORT.findall(judge + runtime) if not line.startswith("from .")}
    imports = "".join(sorted(lines, key=lambda line: (line.startswith("from"), line)))
    summary, _, body = IMPORT.sub("", judge).partition('"""\n')
    title, _, rest = IMPORT.sub("", runtime).partition("\n")
    return f'{summary}"""\n\n{imports}\n{body.strip()}\n\n\n# {title[3:-3]}\n\n{rest.lstrip()}'


def settings(provider: Hosted, entry: Entry) -> dict[str, Any]:
    case, config = entry.case, provider.config
    lacks = [
        f"the case needs the trait {name}: {TRAITS[name]}"
        for name in case.needs
        if name not in provider.traits
    ]
    if case.graph.capture and not provider.captures:
        lacks.append("only the CUDA provider captures graphs")
    # What an error means, unless it is a refusal. The first pattern that matches decides.
    errors = [
        ("crash", f"(?i){messages.DEVICE_FAULT.pattern}"),
        ("crash", messages.NO_MEMORY.pattern),
        ("unsupported", f"{ort_refusals.NO_KERNEL.pattern}|fallback to CPU EP has been explicitly disabled"),
        ("wrong", ort_refusals.BOUND_OUTPUT_DIFFERS.pattern),
    ]
    errors += [
        ("unsupported", gap.message)
        for gap in provider.gaps
        if replace(gap, message="").covers(entry.features, "", provider.release())
    ]
    return {
        "op": case.op,
        "provider": RUNTIMES[provider.runtime][1] or config.get("provider") or config.get("module"),
        "options": config.get("options", provider.choice.settings.options),
        # The other variables hold paths of this machine.
        "environment": {
            name: value for name, value in provider.environment.items() if name.startswith("ORT_")
        },
        "backend": provider.pinned_kernel,
        "timeout": provider.choice.settings.timeout,
        "lacks": "; ".join(lacks),
        "own_wording": "own_wording" in provider.traits,
        "errors": errors,
    }
