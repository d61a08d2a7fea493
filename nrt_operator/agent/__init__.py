"""The per-node agent: triggers in, one level-triggered reconcile out."""
