"""Reading YAML so that every key remembers its line, and reporting mistakes by that line."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from ..errors import UserError

MAX_BYTES = 4 << 20
MAX_VALUES = 2_000_000  # once aliases are expanded
MAX_DEPTH = 32

Model = TypeVar("Model", bound=pydantic.BaseModel)


class Mistake(Exception):
    """Something wrong in a file. Whoever opened the file adds its name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line

    def in_file(self, path: Path) -> UserError:
        return UserError(f"{path}:{self.line}: {self}")


class Lined(dict[str, Any]):
    """A mapping that knows where it and its keys stand in the file."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}
        self.numbers: dict[str, str] = {}  # each number as it was typed

    def put(self, key: str, value: Any, line: int) -> None:
        self[key], self.lines[key] = value, line

    def without(self, *keys: str) -> "Lined":
        rest = Lined(self.line)
        rest.update(self)
        for key in keys:
            rest.pop(key, None)
        rest.lines, rest.numbers = self.lines.copy(), self.numbers
        return rest


class _Loader(yaml.CSafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):
            kind = node.tag.rpartition(":")[2]
            raise Mistake(node.start_mark.line + 1, f"the value is no valid {kind}") from None

    def lined(self, node: yaml.MappingNode) -> Lined:
        self.flatten_mapping(node)
        mapping = Lined(node.start_mark.line + 1)
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Mistake(key.start_mark.line + 1, "a key must be plain text")
            # YAML reads a blank as null, so `head_sink:` would quietly turn off what it seems to turn on.
            if value.tag.endswith(":null") and not value.value:
                raise Mistake(
                    key.start_mark.line + 1, f"{key.value} names nothing; give a value, {{}} or null"
                )
            mapping.put(key.value, self.construct_object(value, deep=True), key.start_mark.line + 1)
            if value.tag.endswith((":int", ":float")):
                mapping.numbers[key.value] = value.value
        return mapping

    def integer(self, node: yaml.ScalarNode) -> int | str:
        # YAML 1.1 would read 010 as eight and 1:30 as ninety.
        text = node.value.replace("_", "")
        return text if ":" in text else int(text, 10 if text.lstrip("+-").isdigit() else 0)


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.lined)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
# YAML 1.1 wants a dot and a signed exponent, so it would read 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Mistake(1, f"the file is larger than the limit of {MAX_BYTES >> 20} MiB; split it")
        return parse(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def parse(data: bytes) -> Any:
    try:
        _check_events(yaml.parse(data, _Loader))
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        lines = data.split(b"\n")
        if b"\t" in b"".join(lines[line - 1 : line]):
            raise Mistake(line, "YAML allows no tab here; indent with spaces") from None
        for number, text in enumerate(lines[:line], 1):
            if re.search(rb"(^|:) *\xc2\xa0", text):  # as in text that is copied from a web page
                raise Mistake(number, "a no-break space stands where YAML needs a plain one") from None
        began = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{began})" if error.context else ""
        raise Mistake(line, f"{error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        line = data[: error.position].count(b"\n") + 1
        raise Mistake(line, f"{error.reason}; save the file as UTF-8") from None


def _check_events(events: Iterator[yaml.Event]) -> None:
    """Refuse repeated keys, which the loader would drop, and files that would take it too long."""
    count = 0
    sizes: dict[str, int] = {}
    # Per open collection: its start, the count before it, and its keys and values so far.
    stack: list[tuple[yaml.CollectionStartEvent, int, list[None], set[str]]] = []
    for event in events:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionEndEvent):
            start, before, _, _ = stack.pop()
            sizes[start.anchor or ""] = count - before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if stack:
            start, _, children, keys = stack[-1]
            is_key = isinstance(start, yaml.MappingStartEvent) and len(children) % 2 == 0
            if is_key and isinstance(event, yaml.ScalarEvent):
                if event.value in keys:
                    raise Mistake(line, f"the key {event.value!r} is repeated")
                keys.add(event.value)
            children.append(None)
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((event, count, [], set()))
        count += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > MAX_VALUES:
            raise Mistake(line, f"the file, with its aliases, passes the limit of {MAX_VALUES:,} values")
        if len(stack) > MAX_DEPTH:
            raise Mistake(line, f"the nesting passes the limit of {MAX_DEPTH} levels")


def nearest(word: str, valid: Iterable[str]) -> str:
    """A hint that names the closest valid word, or else all of them."""
    names = {name.lower(): name for name in valid}
    close = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.5)
    return f"did you mean {names[close[0]]!r}?" if close else f"choose from {', '.join(names.values())}"


class At(ValueError):
    """Raised by a validator to point at a key below the model that it checks."""

    def __init__(self, cause: str, *path: str | int) -> None:
        super().__init__(cause)
        self.path = path


def validate(model: type[Model], data: Lined) -> Model:
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as errors:
        # Of the errors of a union, the deepest is about the form that the user meant.
        first = errors.errors()[0]["loc"][:1]
        error = max((e for e in errors.errors() if e["loc"][:1] == first), key=lambda e: len(e["loc"]))
    cause = error.get("ctx", {}).get("error")
    line, where = locate(data, [*error["loc"], *(cause.path if isinstance(cause, At) else ())])
    message = str(cause or error["msg"])
    if error["type"] == "missing":
        message = f"{error['loc'][-1]!r} is missing"
    elif not cause:
        message = f"{message[0].lower()}{message[1:]}, not {str(error['input'])[:60]!r}"
    raise Mistake(line, f"{where}: {message}" if where else message)


def locate(data: Lined, path: Sequence[str | int]) -> tuple[int, str]:
    line, found = data.line, []
    node: Any = data
    for part in path:
        if isinstance(node, Lined) and isinstance(part, str) and part in node:
            line, node = node.lines[part], node[part]
        elif isinstance(node, list) and isinstance(part, int) and part < len(node):
            node = node[part]
            line = node.line if isinstance(node, Lined) else line
        else:
            continue
        found.append(str(part))
    return line, ".".join(found)


class Closed(pydantic.BaseModel):
    """A part of a file, in which an unknown key is a mistake."""

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        fields = cls.model_fields
        for key in data if isinstance(data, dict) else ():
            if key not in fields:
                raise At(f"unknown key; {nearest(key, fields)}", key)
        return data


def word(*valid: str, **aliases: str) -> pydantic.BeforeValidator:
    """Accept one of some words, in any case."""
    spellings = {name.lower(): name for name in valid} | aliases

    def check(value: Any) -> str:
        if str(value).lower() not in spellings:
            raise ValueError(f"{value!r} is unknown; {nearest(str(value), valid)}")
        return spellings[str(value).lower()]

    return pydantic.BeforeValidator(check)
