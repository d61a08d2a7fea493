"""Whether the kubelet would admit a pod, judged from the node's object alone and without I/O.

docs/internals/simulation.md gives the rules.
"""
