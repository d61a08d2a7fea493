"""Our scheduler beside the stock one and the upstream plugin, on made-up nodes in a real API server."""
