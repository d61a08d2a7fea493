"""Repeats what a kubelet does with its settings when it starts, up to the creation of its managers."""
