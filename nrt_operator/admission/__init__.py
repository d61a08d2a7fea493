"""Pure: would the kubelet admit this pod, judged from the node's object alone. docs/internals/simulation.md gives the rules."""
