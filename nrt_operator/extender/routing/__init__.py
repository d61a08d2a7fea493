"""The admission webhook that sends pinned pods to our scheduler."""
