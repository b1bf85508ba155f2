class UserError(Exception):
    """Something that the user can mend. The message gives the cause and the remedy, with no traceback."""


class CaseError(Exception):
    """A case cannot be run as it is written. Whoever runs it adds its file, line and id."""
