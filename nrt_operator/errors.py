"""Errors that a user can fix. They are printed as one line, never as a traceback."""


class NrtError(Exception):
    """A failure with its cause and, where there is one, its fix. It prints as `cause; fix`."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__(f"{cause}; {fix}" if fix else cause)
        self.cause = cause
        self.fix = fix


class InputError(NrtError, ValueError):
    """Text that cannot be read. It is a ValueError so that pydantic adds the field's path."""
