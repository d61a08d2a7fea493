"""The devices of DRA drivers, counted by NUMA zone. docs/dra.md gives the rules, and integrations/dra does the I/O."""
