"""The devices of DRA drivers, counted by NUMA zone.

docs/internals/dra.md gives the rules, and integrations/dra does the I/O.
"""
