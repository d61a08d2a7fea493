"""Builds the files of a release. docs/internals/releasing.md has the steps."""
