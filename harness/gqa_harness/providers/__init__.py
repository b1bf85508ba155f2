"""The implementations under test. Each is one small module, found by the first word of its name."""

import difflib
import importlib

from ..errors import UserError
from .base import Provider
from .choice import Choice, Settings
from .hosted import Hosted
from .kernels.shipped import LIBRARIES

__all__ = ["NAMES", "Provider", "Settings", "create"]

# Each form of name, and the module whose `create(choice)` makes it. Capitals stand for the user's text.
NAMES = {
    "ort-cpu": "ort_cpu",
    "ort-cuda": "ort_cuda",
    "ort-cuda:xqa": "ort_cuda",
    "ort-cuda:cudnn": "ort_cuda",
    "ort-cuda:flash": "ort_cuda",
    "ort-cuda:efficient": "ort_cuda",
    "ort-cuda:math": "ort_cuda",
    "ort-webgpu": "ort_webgpu",
    "ort-openvino": "ort_openvino",
    "openvino": "openvino",
    "openvino:static": "openvino",
    "ort-web:wasm": "ort_web",
    "ort-web:jsep": "ort_web",
    "onnx-reference": "onnx_reference",
    "tract": "tract",
    "tinygrad": "tinygrad",
    "ort:NAME": "ort_named",
    "backend:MODULE": "onnx_module",
    "kernel:MODULE:FUNCTION": "kernels.provider",
    **dict.fromkeys(LIBRARIES, "kernels.provider"),
}


def create(name: str, settings: Settings) -> Hosted:
    """The provider of that name, not yet started."""
    plain, at, release = name.partition("@")
    kind, _, variant = plain.partition(":")
    for form, module in NAMES.items():
        form_kind, _, form_variant = form.partition(":")
        if plain == form or (kind == form_kind and variant and form_variant.isupper()):
            choice = Choice(name, kind, variant, release if at else None, settings)
            provider: Hosted = importlib.import_module(f".{module}", __name__).create(choice)
            return provider
    nearest = difflib.get_close_matches(plain.lower(), NAMES, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise UserError(f"Unknown provider {name!r}.{hint} The providers are: {', '.join(NAMES)}.")
