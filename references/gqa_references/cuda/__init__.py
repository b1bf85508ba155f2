"""The CUDA kernel pack: its sources, their build, and their launch. docs/references.md describes it."""
