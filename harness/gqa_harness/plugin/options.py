"""The command-line options that pytest and the other commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from .. import operators
from ..case_files.entry import MEMORY_LIMIT_GIB
from ..cases.document import nearest
from ..errors import UserError
from ..features import FEATURES
from ..oracle import REFERENCES
from ..providers import Settings

REPORT_DIR = "reports/latest"
REPEAT_DIR = "reports/repeat"  # for the printed command, so that one case does not replace a whole report


def positive(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise argparse.ArgumentTypeError("must be positive")
    return float(text)


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a whole number from 0")
    return int(text)


def features(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    for name in (name for name in names or [""] if name not in FEATURES):
        raise argparse.ArgumentTypeError(f"no feature is called {name!r}; {nearest(name, FEATURES)[:300]}")
    return names


def shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise argparse.ArgumentTypeError("write it like 2/8, from 1/8 to 8/8")
    return int(number), int(count)


def add_trial_options(add: Callable[..., Any]) -> None:
    add("--seed", type=seed, default=0, help="seed of the inputs (default: 0)")
    add(
        "--reference",
        choices=REFERENCES,
        default="auto",
        help="auto: NumPy, or CUDA or PyTorch for large cases",
    )
    add("--provider-option", action="append", default=[], metavar="KEY=VALUE", help="passed to the provider")
    add("--step-timeout", type=positive, default=120, metavar="SECONDS", help="for each step (default: 120)")
    add_memory_limit(add)


def add_memory_limit(add: Callable[..., Any]) -> None:
    add("--memory-limit", type=positive, default=MEMORY_LIMIT_GIB, metavar="GIB",
        help=f"for the tensors of one step (default: {MEMORY_LIMIT_GIB:g})")  # fmt: skip


def add_options(group: pytest.OptionGroup) -> None:
    add = group.addoption
    add(
        "--provider",
        action="append",
        default=[],
        metavar="NAME",
        help="what to test; repeats (default: ort-cpu)",
    )
    add(
        "--case",
        action="append",
        default=[],
        metavar="ID",
        help="only this case; * stands for any text; repeats",
    )
    add(
        "--feature",
        type=features,
        action="extend",
        default=[],
        metavar="A,B",
        help="only cases with all of these",
    )
    add("--shard", type=shard, metavar="I/N", help="only one of N equal shares of the cases, as in 2/8")
    add("--report-dir", metavar="DIR", help=f"default: {REPORT_DIR}")
    add(
        "--require",
        action="append",
        default=[],
        metavar="FEATURES",
        help="fail unless each provider judged a case with each of these, as in paged,bfloat16; or `any`",
    )
    add(
        "--known-failures",
        action="append",
        default=[],
        metavar="FILE",
        help="your own, beside the shipped ones",
    )
    add("--no-known-failures", action="store_true", help="ignore the shipped known failures")
    add(
        "--in-process",
        action="store_true",
        help="no worker: print, breakpoint() and --pdb work as in any test",
    )
    operators.add_option(add)
    add_trial_options(add)


def report_dir(options: argparse.Namespace) -> Path:
    return Path(options.report_dir or REPORT_DIR)


def settings_of(options: argparse.Namespace, gpu: int = 0) -> Settings:
    pairs = [text.partition("=") for text in options.provider_option]
    for key, equals, _ in pairs:
        if not key or not equals:
            raise UserError(f"--provider-option takes KEY=VALUE, not {key!r}")
    given = {key: value for key, _, value in pairs}
    return Settings(options.step_timeout, given, gpu, getattr(options, "in_process", False))
