"""Judge your own attention tensors in one line. docs/python.md has examples.

The names in `__all__` are public.
"""

from .asserting import Closeness, assert_attention_close
from .embedding import KernelCase, cases_for
from .inputs import make_inputs

__all__ = ["Closeness", "KernelCase", "assert_attention_close", "cases_for", "make_inputs"]
