"""The devices of DRA drivers, by zone. docs/internals/dra.md gives the counting rules."""
