"""Searching valid cases for failures, and shrinking those that fail."""
