"""The NodeResourceTopology object: both API versions, and its attributes encoded and decoded side by side."""
