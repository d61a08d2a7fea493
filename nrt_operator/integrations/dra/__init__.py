"""The devices of DRA drivers, by zone. docs/dra.md gives the counting rules."""
