"""The commands' input: objects, pods and bundles, loaded from a cluster, a node or files."""
