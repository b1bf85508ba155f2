"""`export --short`: a script that can be pasted into a bug report, and the text of that report."""
