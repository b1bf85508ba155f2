"""Print the JSON Schema of case files."""

import argparse
import json

from ..case_files.json_schema import case_file_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it, and begin a case file with: # yaml-language-server: $schema=PATH"


def main(args: argparse.Namespace) -> int:
    print(json.dumps(case_file_schema(), indent=2))
    return 0
