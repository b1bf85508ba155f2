"""Writes a short script for each finding on a runtime's page, and counts those that reproduce it."""

import argparse
import subprocess
import sys
from pathlib import Path

from gqa_harness.trials.findings import files

# A finding may need any one of these
PROVIDERS = {
    "openvino": ("openvino", "openvino:static"),
    "ort-web": ("ort-web:jsep", "ort-web:wasm"),
    "jax": ("jax", "jax:cudnn"),
    "flashinfer": ("flashinfer", "flashinfer:no-append"),
    "torch": ("torch-sdpa",),
}


def exported(case: str, provider: str, folder: Path) -> str:
    """Why there is no script, or nothing."""
    words = ["export", case, "--short", f"--provider={provider}", "--shrink-seconds=3", f"--output={folder}"]
    done = subprocess.run([sys.executable, "-m", "gqa_harness", *words], capture_output=True, text=True)
    return "" if done.returncode == 0 else f"  {provider}: {' '.join(done.stderr.split())}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    pages = {file.path.stem: [each for each in file.records.values() if not each.mended] for file in files()}
    parser.add_argument("pages", nargs="+", choices=pages)
    parser.add_argument("-o", "--output", type=Path, default=Path("exported"))
    args = parser.parse_args()
    for page in args.pages:
        findings, written = pages[page], 0
        for number, finding in enumerate(findings, 1):
            folder, reasons = args.output / f"{page}-{number}", []
            for provider in PROVIDERS.get(page, (page,)):
                if not (
                    why := exported(finding.cases[0], provider, folder) if finding.cases else "  no case"
                ):
                    written += 1
                    break
                reasons.append(why)
            else:
                print(f"{page}: {finding.title}", *reasons, sep="\n", flush=True)
        print(f"{page}: {written} of {len(findings)} findings have a short script", flush=True)


if __name__ == "__main__":
    main()
