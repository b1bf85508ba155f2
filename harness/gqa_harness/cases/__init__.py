"""The case format: from YAML to validated, expanded cases."""
