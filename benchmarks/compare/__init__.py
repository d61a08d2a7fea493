"""Measures publishers side by side, each on a node of its own in one cluster."""
