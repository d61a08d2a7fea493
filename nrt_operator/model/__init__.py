"""The frozen values that every layer shares, and the parsers for their text forms."""
