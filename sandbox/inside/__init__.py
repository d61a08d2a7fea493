"""Programs that run inside the namespaces.

They start as `python -m inside.NAME` from the parent folder, which spares them the import of `sandbox` itself.
"""
