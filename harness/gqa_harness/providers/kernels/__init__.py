"""Plain attention functions as providers: the adapter that calls one, and those that are shipped."""
