"""Builds the files of a release and the generated parts of the manual. See docs/internals/releasing.md."""
