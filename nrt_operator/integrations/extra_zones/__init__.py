"""Zones for sockets and last-level caches. See docs/zones.md."""
