"""Moved to accounting/hints/rules.py."""

from nrt_operator.accounting.hints.rules import ANNOTATION, MAX_LIST_LENGTH, PROVIDER, Hints, container_hints

__all__ = ["ANNOTATION", "MAX_LIST_LENGTH", "PROVIDER", "Hints", "container_hints"]
