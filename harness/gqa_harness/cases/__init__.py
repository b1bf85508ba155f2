"""The case format: YAML with line numbers, expansion, the schema, and the lengths of each step."""
