{{- $granted := dict }}
{{- range include "nrt.pools" . | fromJsonArray }}
  {{- if .values.kubelet.configz }}{{ $_ := set $granted "configz" true }}{{ end }}
  {{- if .values.dra }}{{ $_ := set $granted "dra" true }}{{ end }}
{{- end }}
{{- $changeOwner := ternary ", delete" "" (eq true .Values.rbac.ownerReferencesEnforced) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "agent" "clusterScoped" true) | nindent 2 }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch, create, patch{{ $changeOwner }}]
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if $granted.configz }}
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  {{- end }}
  {{- if $granted.dra }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "agent") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update{{ $changeOwner }}]
