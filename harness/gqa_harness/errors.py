class UserError(Exception):
    """Something that the user can mend. The message gives the cause and the remedy, with no traceback."""
