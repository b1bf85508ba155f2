"""What the user gives for the first steps: files of tensors, text, token ids or only a length."""

import zipfile
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..operators.node_reader import PROMPT
from .feeding import TOKENS, Feeds, made_up_tokens, vocabulary
from .model import TappedModel

TOKENIZER = "tokenizer.json"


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
    if not tokens:
        raise UserError("the prompt has no token")
    if outside := [token for token in tokens if not 0 <= token < size]:
        raise UserError(f"the token {outside[0]} is not among the model's {size:,}")
    return {TOKENS: np.tile(tokens, (*_batch(model), 1))}


def made_up(model: TappedModel, length: int | None, seed: int) -> Feeds:
    length = length or model.scope.known(TOKENS).size(-1) or PROMPT
    return {TOKENS: made_up_tokens(model, (*_batch(model), length), seed)}


def _batch(model: TappedModel) -> tuple[int, ...]:
    """A model with a paged cache takes its tokens in one run, without this axis."""
    if TOKENS not in model.inputs:
        raise UserError(
            f"the model has no input {TOKENS}. Give its inputs with --inputs FILE.npz: "
            + ", ".join(model.inputs[:12])
        )
    known = model.scope.known(TOKENS)
    return () if len(known.shape or ()) == 1 else (known.size(0) or 1,)
