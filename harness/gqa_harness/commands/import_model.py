"""Write cases from the attention nodes of a real model. Its weights are not loaded."""

import argparse
import sys
from pathlib import Path

from ..case_files import saving
from ..importing import cases_of
from ..operators.base import Hints


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx file, or a folder such as genai's builder writes")
    add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add("--id", metavar="NAME", help="default: the name of the file, or of the folder of a model.onnx")
    add("--shared", action="store_true", help="the application binds one buffer as past and present")
    add("--head-size", type=int, metavar="N", help="if the model leaves it open")
    add("--block-size", type=int, default=256, metavar="N", help="if the model leaves it open (default: 256)")


def main(args: argparse.Namespace) -> int:
    if args.output:
        saving.claim(args.output, "-o")
    cases = cases_of(args.model, args.id, Hints(args.head_size, args.block_size, args.shared))
    if args.output:
        saving.save(cases, args.output)
        print(f"{args.output}: {', '.join(case.id for case in cases)}")
    else:
        sys.stdout.buffer.write(saving.text_of(cases).encode())
    return 0
