"""Asks a node autoscaler for the nodes that waiting pods need, and guards those that pinned pods need."""
