"""Topology hints from a container's devices, with the keys and annotations of nri-plugins. See docs/guides/devices.md."""
