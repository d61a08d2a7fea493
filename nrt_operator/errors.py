"""Errors that a user can mend. They are printed as one line, never as a traceback."""


class NrtError(Exception):
    """The message names the cause and, where there is one, the mend."""


class InputError(NrtError, ValueError):
    """Text that cannot be read. It is a ValueError so that pydantic adds the field's path."""
