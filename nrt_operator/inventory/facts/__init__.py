"""Gathers what `doctor` checks, from a cluster, a node or files."""
