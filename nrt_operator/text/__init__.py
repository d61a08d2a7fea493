"""Text from outside: YAML and JSON documents, label selectors, and making it safe to print."""
