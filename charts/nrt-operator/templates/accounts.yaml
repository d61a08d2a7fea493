{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $name := include "nrt.name" (list $ $component) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nrt.metadata" (dict "root" $ "component" $component) | nindent 2 }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "nrt.metadata" (dict "root" $ "component" $component "clusterScoped" (eq $kind "ClusterRole")) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
