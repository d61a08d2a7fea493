"""Keeps text from files and from the cluster inert in logs and terminals."""

import difflib
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """The text on one line, with control and direction characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def quoted(value: object) -> str:
    """A user's value for an error message, cut short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that is spelled most like the word."""
    return difflib.get_close_matches(word[:100], list(choices), n=1, cutoff=0)[0]


def suggestion(word: str, choices: Iterable[str], form: str = "{}", otherwise: str = "") -> str:
    """The end of an error message. It names a choice only if that is close to the word, or starts with it."""
    known = sorted(choices)
    close = difflib.get_close_matches(word[:100], known, n=1, cutoff=0.65)
    close = close or [choice for choice in known if len(word) > 2 and choice.startswith(word)]
    return f"; did you mean {form.format(close[0])}?" if close else otherwise


def counted(count: int, noun: str) -> str:
    """Such as `1 node` or `5,000 nodes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few items, with the number of the others."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
