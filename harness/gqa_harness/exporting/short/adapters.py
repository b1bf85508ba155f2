"""A shipped kernel's own source, cut down to stand in a script. The script so calls the library as we do."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from ...worker.runtimes import libraries


class _Plain(ast.NodeTransformer):
    """Takes off what would need our imports: annotations and the declaration. Docstrings go too."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list, node.returns = [], None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.copy_location(ast.Assign([node.target], node.value), node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node


def _statements(module: str) -> Iterator[ast.stmt]:
    """With those of a neighbour in place of its import."""
    source = Path(libraries.__file__).with_name(f"{module}.py").read_text("utf-8")
    for statement in _Plain().visit(ast.parse(source)).body:
        if isinstance(statement, ast.ImportFrom) and statement.level == 1:
            yield from _statements(str(statement.module))
        else:
            yield statement


def _names(statement: ast.stmt, use: type[ast.expr_context]) -> set[str]:
    return {
        node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, use)
    }


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in statement.names}
    return _names(statement, ast.Store)


def source_of(module: str, function: str) -> list[str]:
    """The function, all that it needs, and the module's settings. Imports come first."""
    statements, needed = list(_statements(module)), {function}
    kept = list[ast.stmt]()
    while more := [
        each for each in statements if each not in kept and (_defined(each) & needed or not _defined(each))
    ]:
        kept += more
        needed = needed.union(*(_names(each, ast.Load) for each in more))
    kept.sort(key=lambda each: (not isinstance(each, ast.Import | ast.ImportFrom), statements.index(each)))
    return [line for each in kept for line in ast.unparse(each).splitlines() if line]


def folded(lines: list[str]) -> list[str]:
    """Fewer lines: a block of one simple statement follows its colon, and assignments go two to a line."""
    text = "\n".join([*lines, ""])
    text = re.sub(r"(?m)^( *)(\S.*:)\n\1    (.*[^:\n])\n(?!\1 )", r"\1\2 \3\n", text)
    assignment = r"\w[\w, ]* = .*"
    return re.sub(rf"(?m)^( *)({assignment})\n\1({assignment})$", r"\1\2; \3", text).splitlines()
