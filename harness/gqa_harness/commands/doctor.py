"""List each provider and reference as ready or not, with the remedy.

Each one is really started, so the CUDA reference is built if it has not been yet.
"""

import argparse
import contextlib
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gqa_references import EngineUnavailable, group_query_attention

from .. import providers
from ..errors import UserError
from ..providers.kernels.shipped import LIBRARIES

REFERENCES = ("numpy", "torch", "cuda")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="PROVIDER",
        help="check only these providers, and exit with 1 unless all of them are ready",
    )


def has_own_needs(name: str) -> bool:
    """Forms with a placeholder cannot be started, and most backends are ready if their provider is."""
    kind, _, variant = name.partition(":")
    if name in LIBRARIES and variant:
        return LIBRARIES[name].remedy != LIBRARIES[kind].remedy
    return name.islower() and not (variant and kind in providers.NAMES)


def check_provider(name: str) -> tuple[bool, str]:
    try:
        with contextlib.closing(providers.create(name, providers.Settings())) as provider:
            identity = provider.start()
    except UserError as error:
        return False, str(error).removeprefix(f"{name} cannot start: ")
    versions = ", ".join(f"{package} {version}" for package, version in identity.versions.items())
    return True, f"{versions} on {identity.device}"


def check_reference(name: str) -> tuple[bool, str]:
    token = np.ones((1, 1, 8), np.float32)
    lengths = {"seqlens_k": np.zeros(1, np.int32), "total_sequence_length": np.ones(1, np.int32)}
    inputs = {"query": token, "key": token, "value": token, **lengths}
    try:
        group_query_attention(inputs, {"num_heads": 1, "kv_num_heads": 1}, engine=name)
    except EngineUnavailable as error:
        return False, str(error)
    return True, ""


def show(name: str, ready: bool, text: str) -> None:
    head = f"  {name:<14} {'ready' if ready else 'NOT READY':<10}"
    print(f"{head} {textwrap.indent(text, ' ' * (len(head) + 1)).lstrip()}".rstrip(), flush=True)


def main(args: argparse.Namespace) -> int:
    names = args.names or [name for name in providers.NAMES if has_own_needs(name)]
    print("Providers")
    all_ready = True
    with ThreadPoolExecutor(4) as pool:
        for name, (ready, text) in zip(names, pool.map(check_provider, names), strict=True):
            show(name, ready, text)
            all_ready &= ready
    if args.names:
        return 0 if all_ready else 1
    print("References")
    for name in REFERENCES:
        show(name, *check_reference(name))
    return 0
