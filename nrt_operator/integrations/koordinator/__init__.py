"""Koordinator: what its scheduler reads, and its Mid and Batch tiers. docs/koordinator.md gives the rules."""
