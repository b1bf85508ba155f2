"""What the user gives for the first steps: files of tensors, text, token ids or only a length."""

import zipfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..operators.base import Hints
from ..operators.node_reader import CHUNK, LONGEST_WINDOW, PROMPT, attributes_of
from .caches import find_caches, slack_of
from .feeding import USUAL_DECODES, Feeds, made_up_tokens, vocabulary
from .model import TappedModel

TOKENIZER = "tokenizer.json"
LONGEST_STEP = (
    512  # tokens, of a prompt that we choose. The tensors of all layers for one step must fit in memory
)


def from_file(path: Path) -> Feeds:
    try:
        with zipfile.ZipFile(path), np.load(path) as archive:
            feeds = {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}") from None
    except Exception as error:  # zipfile, zlib and NumPy's parser each have errors of their own
        raise UserError(f"{path} is no file of arrays as numpy.savez writes them: {error}") from None
    if not feeds:
        raise UserError(f"{path} holds no array")
    return feeds


def from_text(model: TappedModel, text: str, tokenizer: Path | None) -> Feeds:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise UserError("--prompt needs: pip install tokenizers") from None
    # Repositories keep the model in a folder onnx/, one level below the tokenizer.
    nearby = (folder / TOKENIZER for folder in model.path.absolute().parents[:2])
    if not (path := tokenizer or next((file for file in nearby if file.is_file()), None)):
        raise UserError(f"there is no {TOKENIZER} beside {model.path}. Name one with --tokenizer")
    try:
        loaded = Tokenizer.from_file(str(path))
        # Release 1 encodes only once it is compiled, and transformers still holds its users to 0.x.
        tokens = (loaded.compile() if hasattr(loaded, "compile") else loaded).encode(text).ids
    except Exception as error:  # it raises nothing narrower
        raise UserError(f"cannot tokenize the prompt with {path}: {error}") from None
    return from_tokens(model, tokens)


def from_tokens(model: TappedModel, tokens: list[int]) -> Feeds:
    size = vocabulary(model) or 2**31
    if not model.ids:
        raise UserError(f"the model takes no token ids. Its inputs are: {', '.join(model.inputs[:12])}")
    if not tokens:
        raise UserError("the prompt has no token")
    if outside := [token for token in tokens if not 0 <= token < size]:
        raise UserError(f"the token {outside[0]} is not among the model's {size:,}")
    return {model.ids: np.tile(tokens, (*_batch(model), 1))}


def made_up(model: TappedModel, length: int, seed: int) -> Feeds:
    return {model.ids: made_up_tokens(model, (*_batch(model), length), seed)}


def reaching(model: TappedModel, hints: Hints, masked: Iterable[int | None], seed: int) -> list[Feeds]:
    """A prompt that goes past every window that it can. `masked` are those that only a mask may show."""
    if fixed := model.prompt_axes[-1]:
        return [made_up(model, fixed, seed)]
    caches, lengths = find_caches(model, hints), [PROMPT]
    slack, stated = slack_of(model, on_cpu=True), [attributes_of(tap.node) for tap in model.judged]
    windows = [each.get("local_window_size") or each.get("left_window_size", -1) + 1 for each in stated]
    lengths += [window + CHUNK for window in (*windows, *masked) if window and window <= LONGEST_WINDOW]
    for window in {
        cache.window for cache in caches.values() if cache.window and cache.window <= LONGEST_WINDOW
    }:
        # A sliding cache evicts slack + 1 rows at a time. It does so in the prompt and the second decode.
        lengths += [window + slack + 1, next(n for n in count(window + 2 * slack, slack + 1) if n >= PROMPT)]
    rows = [
        model.scope.known(name).size(-2)
        for name, cache in caches.items()
        if cache.in_place and not cache.window
    ]
    paged = any("block" in cache.axes for cache in caches.values())
    room = min(filter(None, [model.context, *rows * (not paged)]), default=2**31) - USUAL_DECODES * bool(
        caches
    )
    length = max((n for n in lengths if n <= room), default=max(room, 1))
    tokens = made_up(model, length, seed)[model.ids]
    steps = -(-length // LONGEST_STEP) if caches and tokens.size == length else 1
    return [{model.ids: part} for part in np.array_split(tokens, steps, axis=-1)]


def _batch(model: TappedModel) -> list[int]:
    return [size or 1 for size in model.prompt_axes[:-1]]
