apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
    # Deleting the CRD deletes every object.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    listKind: NodeResourceTopologyList
    plural: noderesourcetopologies
    singular: noderesourcetopology
    shortNames: [node-res-topo, nrt]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Policy
          type: string
          description: The topology manager's policy.
          jsonPath: .attributes[?(@.name=="topologyManagerPolicy")].value
        - name: Scope
          type: string
          description: The topology manager's scope.
          jsonPath: .attributes[?(@.name=="topologyManagerScope")].value
        - &cpu0
          name: CPU-0
          type: string
          description: CPUs available in the first zone.
          jsonPath: .zones[0].resources[?(@.name=="cpu")].available
        - &cpu1
          name: CPU-1
          type: string
          description: CPUs available in the second zone.
          jsonPath: .zones[1].resources[?(@.name=="cpu")].available
        - &memory0
          name: Memory-0
          type: string
          description: Memory available in the first zone.
          jsonPath: .zones[0].resources[?(@.name=="memory")].available
        - &memory1
          name: Memory-1
          type: string
          description: Memory available in the second zone.
          jsonPath: .zones[1].resources[?(@.name=="memory")].available
        - &problem
          name: Problem
          type: string
          description: What the nrt-operator controller has found wrong, invalid or stale.
          jsonPath: .metadata.labels.nrt-operator\.io/problem
        - &age
          name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: CPU-Manager
          type: string
          priority: 1
          jsonPath: .attributes[?(@.name=="cpuManagerPolicy")].value
        - name: Memory-Manager
          type: string
          priority: 1
          jsonPath: .attributes[?(@.name=="memoryManagerPolicy")].value
      schema:
        openAPIV3Schema:
          description: &summary >-
            The NUMA zones of the node of the same name, with how much of each resource the kubelet can still give
            to a pod in each. Topology-aware schedulers place pods by it.
          type: object
          required: [zones]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            topologyPolicies:
              description: >-
                Deprecated in favour of the attributes topologyManagerPolicy and topologyManagerScope. Both in one
                word, such as SingleNUMANodeContainerLevel.
              type: array
              items: {type: string}
            attributes:
              description: >-
                Facts about the whole node, such as the kubelet's policies and the fingerprint of the pods that the
                figures include. A write through v1alpha1 erases them.
              type: array
              items: &attribute
                type: object
                required: [name, value]
                properties:
                  name: {type: string, description: What the attribute is called.}
                  value: {type: string, description: Its value as text.}
            zones: &zones
              description: The parts into which the node's hardware divides. Schedulers expect NUMA zones in id order.
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name:
                    type: string
                    description: Unique in the object. A NUMA zone is called node-ID, with the kernel's id.
                  type:
                    type: string
                    description: Node for a NUMA zone. Schedulers skip zones of other types.
                  parent:
                    type: string
                    description: The name of the zone that contains this one.
                  attributes:
                    description: Facts about this zone, such as the memory group that it is in.
                    type: array
                    items: *attribute
                  costs:
                    description: How far each zone is from this one.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {type: string, description: The name of the zone that is reached.}
                        value: {type: integer, format: int64, description: The NUMA distance; 10 is local.}
                  resources:
                    description: The zone's CPUs, memory, hugepages and devices.
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name:
                          type: string
                          description: As in a pod's requests, such as cpu, hugepages-1Gi or example.com/nic.
                        capacity:
                          description: What the zone's hardware has. Memory and hugepages are in bytes.
                          x-kubernetes-int-or-string: true
                          anyOf: &integer-or-string [{type: integer}, {type: string}]
                          pattern: &quantity '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+\.?[0-9]*|\.[0-9]+))?$'
                        allocatable:
                          description: What the kubelet may hand out, which leaves out reservations and failed devices.
                          x-kubernetes-int-or-string: true
                          anyOf: *integer-or-string
                          pattern: *quantity
                        available:
                          description: What the kubelet would hand out now, which also leaves out what pods hold.
                          x-kubernetes-int-or-string: true
                          anyOf: *integer-or-string
                          pattern: *quantity
    - name: v1alpha1
      served: true
      storage: false
      additionalPrinterColumns:
        - name: Policy
          type: string
          description: The topology manager's policy and scope.
          jsonPath: .topologyPolicies[0]
        - *cpu0
        - *cpu1
        - *memory0
        - *memory1
        - *problem
        - *age
      schema:
        openAPIV3Schema:
          description: *summary
          type: object
          required: [topologyPolicies, zones]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            topologyPolicies:
              description: The topology manager's policy and scope in one word, such as SingleNUMANodeContainerLevel.
              type: array
              items: {type: string}
            zones: *zones
