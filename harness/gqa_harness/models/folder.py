"""The models in a folder, and what onnxruntime-genai's configuration says of how to run them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pydantic
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from ..errors import UserError

GENAI, SOURCE = "genai_config.json", "config.json"
Parsed = TypeVar("Parsed", bound=BaseModel)


class SlidingWindow(BaseModel):
    window_size: int
    layers: list[int] = []  # none stands for all
    cache_slack: NonNegativeInt = 0  # rows beyond the window; 0 leaves them to genai
    # With either of these, the "window" is a step of a model with fixed shapes, and no limit on attention.
    slide_key_value_cache: bool = True
    slide_inputs: bool = True


class GenaiDecoder(BaseModel):
    filename: str = ""
    inputs: dict[str, Any] = {}  # the model's name for each of genai's
    outputs: dict[str, Any] = {}
    head_size: PositiveInt | None = None
    hidden_size: PositiveInt | None = None
    sliding_window: SlidingWindow | None = None

    def window_of(self, layer: int | None) -> int | None:
        """The window for which genai sizes a layer's cache."""
        own = self.sliding_window
        if not own or own.slide_key_value_cache or own.slide_inputs or own.window_size <= 0:
            return None
        return own.window_size if not own.layers or layer in own.layers else None


class GenaiModel(BaseModel, extra="allow"):
    type: str = ""
    decoder: GenaiDecoder = GenaiDecoder()
    context_length: PositiveInt | None = None


class GenaiSearch(BaseModel):
    past_present_share_buffer: bool = False
    max_length: NonNegativeInt = 0


class Genai(BaseModel):
    """By default it asks for nothing."""

    model: GenaiModel = GenaiModel()
    search: GenaiSearch = GenaiSearch()


@dataclass(frozen=True)
class ModelFiles:
    """What a path on the command line stands for."""

    model: Path
    others: list[Path] = field(default_factory=list)  # such as the encoder of a decoder
    genai: Genai = field(default_factory=Genai)
    source: Path | None = None  # the configuration of the model that it was made from


def locate(path: Path) -> ModelFiles:
    if not path.is_dir():
        return ModelFiles(path)
    source = path / SOURCE if (path / SOURCE).is_file() else None
    if not (path / GENAI).is_file():
        return ModelFiles(_only_model(path), source=source)
    genai = read_json(path / GENAI, Genai)
    if not genai.model.decoder.filename:
        raise UserError(f"{path / GENAI} has no model.decoder.filename. Name one of the .onnx files instead")
    parts = (part for part in (genai.model.model_extra or {}).values() if isinstance(part, dict))
    others = [path / str(part["filename"]) for part in parts if part.get("filename")]
    return ModelFiles(path / genai.model.decoder.filename, others, genai, source)


def _only_model(folder: Path) -> Path:
    """Repositories keep theirs in a folder onnx/, beside variants such as model_fp16.onnx."""
    files = sorted(folder.glob("*.onnx")) or sorted(folder.glob("onnx/*.onnx"))
    if not files:
        raise UserError(f"{folder} holds no .onnx file, and no {GENAI}")
    if len(chosen := [file for file in files if file.stem == "model"] or files) > 1:
        raise UserError(f"{folder} holds several models. Name one: {', '.join(map(str, files[:8]))}")
    return chosen[0]


def read_json(path: Path, kind: type[Parsed]) -> Parsed:
    try:
        return kind.model_validate(json.loads(path.read_bytes()))  # from bytes, it takes a BOM and UTF-16
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = (
            f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "it holds no object"
        )
        raise UserError(f"{path}: {cause}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is no JSON: {error}") from None
