{{- $reader := .Values.reader }}
{{- if or $reader.enabled $reader.subjects }}
{{- $name := include "nrt.name" (list . "reader") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "reader" "clusterScoped" true) | nindent 2 }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses]
    verbs: [list]
{{- with $reader.subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "nrt.metadata" (dict "root" $ "component" "reader" "clusterScoped" true) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
