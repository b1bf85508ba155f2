"""The operators. Each is one module or package, and nothing outside it asks which operator a case has.

`base.Operator` says what one supplies. `--operator MODULE` adds one from outside the package.
"""

import importlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import UserError
from . import attention, gqa, kernel, mha, paged
from .base import Operator

OPERATORS: dict[str, Operator] = {
    module.OPERATOR.name: module.OPERATOR for module in (gqa, paged, attention, mha, kernel)
}


def node_types() -> str:
    """Those that a model can hold, for a message."""
    *others, last = (name for name, operator in OPERATORS.items() if not operator.kernels_only)
    return f"{', '.join(others)} or {last}"


def add_option(add: Callable[..., object]) -> None:
    add("--operator", action="append", default=[], metavar="MODULE", help="a module that adds an operator")


def add_modules(modules: Iterable[str]) -> None:
    """Add the `OPERATOR` of each module, which is looked for in the current folder and on PYTHONPATH."""
    for module in modules:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            operator = getattr(importlib.import_module(module), "OPERATOR", None)
        except Exception as error:
            raise UserError(f"--operator {module}: {type(error).__name__}: {error}") from None
        if not isinstance(operator, Operator):
            raise UserError(f"--operator {module}: the module needs an `OPERATOR` that is an Operator")
        if OPERATORS.setdefault(operator.name, operator) is not operator:
            raise UserError(f"--operator {module}: there is an operator {operator.name} already")
