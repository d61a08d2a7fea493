image:
  repository: nrt-operator
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
  pullSecrets: []
fullnameOverride: ''
crds:
  enabled: true
agent:
  enabled: true
  kubelet:
    dir: /var/lib/kubelet
    devicePluginsDir: /var/lib/kubelet/device-plugins
    configz: true
    configFile: ''
    configDir: ''
    maskDirs:
    - pods
    - pki
    - plugins
    - plugins_registry
    - checkpoints
    maskFiles: []
    podResourcesOnly: false
  dra: false
  koordinator: false
  hints: false
  socketZones: false
  cacheZones: false
  settings: {}
  resources:
    requests:
      cpu: 10m
      memory: 112Mi
    limits:
      memory: 256Mi
  seLinuxOptions: {}
  priorityClassName: system-node-critical
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations:
  - operator: Exists
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
      maxSurge: 0
  minReadySeconds: 10
  podLabels: {}
  podAnnotations: {}
pools: []
controller:
  enabled: true
  replicas: 2
  startupTaint: ''
  wakeScheduler: true
  settings: {}
  resources:
    requests:
      cpu: 25m
      memory: 192Mi
    limits:
      memory: 384Mi
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  podDisruptionBudget:
    enabled: true
  podLabels: {}
  podAnnotations: {}
admissionPolicy:
  enabled: true
rbac:
  ownerReferencesEnforced: false
networkPolicy:
  enabled: true
  metricsFrom: []
  egress: []
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
    without: []
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: '1'
