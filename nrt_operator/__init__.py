"""Publishes NodeResourceTopology objects whose available figures are what the kubelet will admit."""

__version__ = "0.1.0"
