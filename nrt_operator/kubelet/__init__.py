"""Reads the kubelet: its pod-resources socket, its state files and its settings."""
