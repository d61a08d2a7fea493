"""Whether a node would admit a pod once other pods have come or gone. The commands and the extender all ask here."""
