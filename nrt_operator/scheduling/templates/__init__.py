"""Node templates, and how many nodes to add. See docs/internals/simulation.md."""
