{{- if .Values.controller.enabled }}
{{- $name := include "nrt.name" (list . "controller") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "controller" "clusterScoped" true) | nindent 2 }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch{{ if .Values.controller.startupTaint }}, patch{{ end }}]
  {{- if .Values.controller.wakeScheduler }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "controller") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nrt-operator-controller]
    verbs: [update]
{{- $events := dict "root" . "component" "controller" "name" (printf "%s-events" $name) "namespace" "default" }}
---
# The API server keeps the Events of cluster-scoped objects in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nrt.metadata" $events | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "nrt.metadata" $events | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $events.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
