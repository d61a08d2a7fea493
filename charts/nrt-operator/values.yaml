# values.schema.json refuses keys that are not here. docs/guides/install.md has examples.

image:
  # No image is published. Build one from the Dockerfile, push it, and name it here.
  repository: nrt-operator
  # Default: the chart's appVersion.
  tag: ""
  # sha256:... Used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# Start of every object's name. Default: the release's name, plus -nrt-operator unless it contains that.
fullnameOverride: ""

crds:
  # Install the NodeResourceTopology CRD; set false if the cluster has it. Upgrades and uninstalls leave it alone.
  enabled: true

# One pod on each node. A pool can override any key in here.
agent:
  # false leaves only the pools that set it to true.
  enabled: true

  kubelet:
    # The kubelet's --root-dir. The container kubelet-files mounts it read-only; the agent does not.
    dir: /var/lib/kubelet
    # The kubelet keeps this here whatever --root-dir says.
    devicePluginsDir: /var/lib/kubelet/device-plugins
    # Ask the kubelet for its settings, which works from 1.33. Grants `get` on nodes/configz.
    configz: true
    # The kubelet's --config and --config-dir, read when /configz fails. Default: config.yaml in `dir`.
    configFile: ""
    configDir: ""  # created, empty, on a node that lacks it
    # Directories in `dir` that are hidden even from kubelet-files.
    maskDirs: [pods, pki, plugins, plugins_registry, checkpoints]
    # Files in `dir` that are hidden, such as a kubeconfig. Each must exist, or the container cannot start.
    maskFiles: []
    # Mount pod-resources/ alone. What init containers hold then shows as free: see docs/reference/security.md.
    podResourcesOnly: false

  # Publish the devices of DRA drivers. Grants reading ResourceSlices and ResourceClaims.
  dra: false
  # Publish what Koordinator's scheduler reads, in place of koordlet's report.
  koordinator: false
  # Report containers whose CPUs or memory are away from their devices.
  hints: false
  # Also publish a zone for each socket, or each last-level cache. Some schedulers expect NUMA zones alone,
  # and with `koordinator` the agent leaves these out.
  socketZones: false
  cacheZones: false
  # Any other flag of `nrt-operator agent`, in camelCase, and NFD's or RTE's exclude list. For example:
  #   logFormat: json
  #   excludeList: {"*": [hugepages-2Mi]}
  settings: {}

  # docs/internals/benchmarks.md has what it uses. The limit leaves room for a command run with `kubectl exec`.
  # A CPU limit would only delay publishing.
  resources:
    requests: {cpu: 10m, memory: 112Mi}
    limits: {memory: 256Mi}
  # Those of the container kubelet-files. For the Guaranteed class, both containers need limits equal to requests.
  fileServerResources:
    requests: {cpu: 5m, memory: 24Mi}
    limits: {memory: 64Mi}
  # Where SELinux enforces, the kubelet's socket and files need {type: spc_t}.
  seLinuxOptions: {}
  priorityClassName: system-node-critical
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations:
    - operator: Exists
  updateStrategy:
    type: RollingUpdate
    # With maxSurge the new agent starts first, and the old one stands by. One of the two must be 0.
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  minReadySeconds: 10
  podLabels: {}
  podAnnotations: {}

# Nodes that need other `agent` values. Each pool is a DaemonSet on the nodes whose `label` has one of `values`.
# A node that matches several belongs to the first, so it never gets two agents. For example:
#   - name: gpu
#     label: example.com/pool
#     values: [a100, h100]
#     agent: {dra: true}
pools: []

controller:
  enabled: true
  # One leads; the others stand by.
  replicas: 2
  # Key of a taint to lift from a node once its object is up to date. Grants `patch` on Nodes.
  startupTaint: ""
  # Have the scheduler retry pods that its topology plugin refused. Grants reading pods.
  wakeScheduler: true
  # Any other flag of `nrt-operator controller`, in camelCase. For example:
  #   staleAfter: 5m
  #   dryRun: true
  settings: {}

  # Enough for 5,000 nodes: see docs/internals/benchmarks.md.
  resources:
    requests: {cpu: 25m, memory: 192Mi}
    limits: {memory: 384Mi}
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  podDisruptionBudget:
    enabled: true
  podLabels: {}
  podAnnotations: {}

# kube-scheduler with our extender beside it. It places the pods that have its name as `schedulerName`.
scheduler:
  enabled: false
  name: numa-scheduler
  # One leads; the others stand by.
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    # Default: the cluster's version at the time of the install or upgrade.
    tag: ""
    # sha256:... Used instead of the tag. Set the tag too, or nothing warns when the version falls behind the cluster's.
    digest: ""
    pullPolicy: IfNotPresent
  # `pack` fills zones and keeps large ones free for large pods. `spread` prefers the emptiest zone.
  scoring: pack
  # How much that counts beside kube-scheduler's scores for free resources and images, from 1 to 100. At any weight, a
  # pod's own preferences come first, then alignment, then the default spreading of replicas, and only then this.
  weight: 5
  # The nodes that must have an object; the others take pods as usual. `auto` means those on which the chart runs agents,
  # or all if it runs none. Or write `all`, or a list of label selectors of which a node must match one, such as:
  #   ["example.com/pool in (gpu,dpdk)", "example.com/numa"]
  numaNodes: auto
  # For such a node without a usable object: `refuse` the pods that pin something, or `allow` them at their own risk.
  whenUnknown: refuse
  # Evict pods of lower priority where only alignment keeps a pod from a node. On full nodes kube-scheduler always preempts.
  preempt: true
  # An admission webhook gives this scheduler's name to each new pod that pins something or is in a group.
  routing:
    enabled: true
    # Only in the namespaces that match, such as {matchLabels: {team: ml}}. Never in kube-system or the release's own.
    namespaceSelector: {}
    # The API server must be able to reach the scheduler's pods on this port.
    port: 9443
  # Steers the Cluster Autoscaler or Karpenter: asks for nodes that waiting pods need, and guards those that pinned pods need.
  autoscaler:
    # New nodes cost money.
    enabled: false
    # The most nodes that are asked for at one time.
    maxNewNodes: 5
    # For pools that may have no node: by any name, the text that `kubectl nrt template NODE --all` prints.
    templates: {}
  # Any other flag of `nrt-operator extender`, in camelCase. For example:
  #   bindTimeout: 10s
  settings: {}
  # More fields of the KubeSchedulerConfiguration. The chart refuses those that would break the extender. For example:
  #   clientConnection: {qps: 200, burst: 400}
  #   profiles:
  #     - pluginConfig: [{name: VolumeBinding, args: {bindTimeoutSeconds: 120}}]
  config: {}
  # More flags for kube-scheduler, such as --v=4.
  extraArgs: []

  # The extender's. They are enough for 5,000 nodes: see docs/internals/benchmarks.md.
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}
  kubeSchedulerResources:
    requests: {cpu: 100m, memory: 128Mi}
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  podDisruptionBudget:
    enabled: true
  podLabels: {}
  podAnnotations: {}

# A ClusterRole for the users of `kubectl nrt`. It reads the objects, Nodes and ResourceSlices, and no pods.
reader:
  enabled: true
  # Who gets it. For example:
  #   - {kind: Group, name: developers, apiGroup: rbac.authorization.k8s.io}
  subjects: []

admissionPolicy:
  # Confine each agent's writes to its own node, which RBAC cannot do.
  enabled: true

rbac:
  # For API servers with the admission plugin OwnerReferencesPermissionEnforcement, as on OpenShift. There, changing
  # an object's owner takes `delete`. The admission policy still refuses the agent's deletes.
  ownerReferencesEnforced: false

networkPolicy:
  # Closes every port but that of the metrics and probes.
  enabled: true
  # NetworkPolicy peers that may reach that port. Empty: all.
  metricsFrom: []
  # NetworkPolicy egress rules. Empty: no limit. They must allow the API server, and for /configz the kubelets.
  egress: []

# The first three need the Prometheus operator's CRDs. `labels` are those that your Prometheus or Grafana selects by.
monitoring:
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  # Use this instead above 1,000 nodes, where a Service's Endpoints object is cut off.
  podMonitor: {enabled: false, interval: 30s, labels: {}}
  # `without` names alerts to leave out. docs/guides/monitoring.md describes each.
  alerts: {enabled: false, labels: {}, without: []}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
