"""The judge: expected values and a provider's outputs in, a verdict out.

It knows no case, operator or provider, and imports only NumPy. The harness, `assert_attention_close` and
every exported reproducer run this same code.
"""
