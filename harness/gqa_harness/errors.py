class UserError(Exception):
    """Something that the user can mend. The message gives the cause and the remedy, with no traceback."""


class DeclarationError(UserError):
    """A kernel does not fit its declaration. That holds for every case, so a run or a search ends."""


class InTheWay(UserError):
    """A file that a command would replace is not its own."""


class CaseError(Exception):
    """A case cannot be run as it is written. Whoever runs it adds its file, line and id."""
