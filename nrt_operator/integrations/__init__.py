"""Optional additions, none known to the layers below. docs/architecture.md describes their base class."""
