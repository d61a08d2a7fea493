"""Topology hints from a container's devices, with the keys and annotations of nri-plugins.

docs/guides/devices.md says how to use them.
"""
