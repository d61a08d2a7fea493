"""Pure: would the kubelet admit this pod, judged from the node's object alone. docs/fit.md gives the rules."""
