"""Koordinator: what its scheduler reads, and its Mid and Batch tiers. docs/internals/koordinator.md gives the rules."""
