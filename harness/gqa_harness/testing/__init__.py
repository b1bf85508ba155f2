"""Judge your own attention tensors in one line. docs/python.md has examples.

The names in `__all__` are public.
"""

from .asserting import Closeness, assert_attention_close
from .inputs import make_inputs

__all__ = ["Closeness", "assert_attention_close", "make_inputs"]
