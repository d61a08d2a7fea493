"""Zones for sockets and last-level caches. See docs/reference/object.md."""
