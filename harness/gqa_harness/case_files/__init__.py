"""From case files to cases that fit their operator, each with its plan and features."""
