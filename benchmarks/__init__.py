"""Measurements on the sandbox. docs/internals/benchmarks.md has the commands, the methods and the current figures."""
