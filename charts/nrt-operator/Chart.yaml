apiVersion: v2
name: nrt-operator
description: Publishes NodeResourceTopology objects whose available figures are what the kubelet will admit
type: application
version: 0.1.0
appVersion: "0.1.0"
# ValidatingAdmissionPolicy, and the node's name in a pod's token.
kubeVersion: ">=1.30.0-0"
keywords: [numa, topology, scheduling]
dependencies:
  - name: crds
    version: 1.0.0
    condition: crds.enabled
