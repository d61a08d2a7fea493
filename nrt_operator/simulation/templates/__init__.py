"""Node templates, and how many nodes to add. See docs/scale-up.md."""
