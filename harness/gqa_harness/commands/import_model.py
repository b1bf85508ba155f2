"""Write cases from the attention nodes of a real model. Its weights are not loaded."""

import argparse
import sys
from pathlib import Path

from ..errors import UserError
from ..importing import cases_of
from ..loading import catalogue
from ..operators.base import Hints


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx file")
    add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add("--id", metavar="NAME", help="default: the name of the file, or of the folder of a model.onnx")
    add("--shared", action="store_true", help="the application binds one buffer as past and present")
    add("--head-size", type=int, metavar="N", help="if the model leaves it open")
    add("--block-size", type=int, default=256, metavar="N", help="if the model leaves it open (default: 256)")


def main(args: argparse.Namespace) -> int:
    if args.output and args.output.suffix.lower() not in catalogue.SUFFIXES:
        raise UserError(f"{args.output}: the name of a case file ends in .yaml")
    cases = cases_of(args.model, args.id, Hints(args.head_size, args.block_size, args.shared))
    text = catalogue.dump(*cases).encode()
    if not args.output:
        sys.stdout.buffer.write(text)
        return 0
    try:
        args.output.parent.mkdir(parents=True, exist_ok=True)
        args.output.write_bytes(text)
    except OSError as error:
        raise UserError(f"cannot write {args.output}: {error.strerror}") from None
    print(f"{args.output}: {', '.join(case.id for case in cases)}")
    return 0
