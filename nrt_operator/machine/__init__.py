"""Reads the hardware from sysfs."""
