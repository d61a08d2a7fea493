"""Loads what each container holds and in which NUMA zones, from a kubelet or from the published objects."""
