"""Judge your own attention tensors in one line. docs/python.md has examples.

The names in `__all__` are public.
"""

from .asserting import assert_attention_close
from .inputs import make_inputs

__all__ = ["assert_attention_close", "make_inputs"]
