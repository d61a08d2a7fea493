{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "dashboard" "labels" .Values.monitoring.dashboard.labels) | nindent 2 }}
data:
  nrt-operator.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
