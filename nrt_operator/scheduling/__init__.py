"""Pure functions over many nodes: cluster state, replicas, fragmentation, node templates and scale-up."""
