"""Saying what a wrong result has in it: a seeded fault that gives the same values, or its plain shape."""
