heartbeat: 30s
resync: 2s
logFormat: json
logLevel: info
apiVersion: auto
fillGaps: true
informerMode: Shared
socketZones: true
hints: false
configz: true
kubeletDir: /var/lib/kubelet
excludeList:
  "*": [hugepages-2Mi]
