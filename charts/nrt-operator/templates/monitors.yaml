{{- $service := .Values.monitoring.serviceMonitor }}
{{- $pod := .Values.monitoring.podMonitor }}
{{- if and $service.enabled $pod.enabled }}
  {{- fail "monitoring.serviceMonitor and monitoring.podMonitor would scrape each pod twice; enable one of them" }}
{{- end }}
{{- if or $service.enabled $pod.enabled }}
{{- $monitor := ternary $service $pod (eq true $service.enabled) }}
{{- range $component := include "nrt.components" . | fromJsonArray }}
{{- $selector := include "nrt.selector" (list $ $component) }}
{{- if $service.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "nrt.metadata" (dict "root" $ "component" $component) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ if $service.enabled }}ServiceMonitor{{ else }}PodMonitor{{ end }}
metadata:
  {{- include "nrt.metadata" (dict "root" $ "component" $component "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  {{ if $service.enabled }}endpoints{{ else }}podMetricsEndpoints{{ end }}:
    - port: metrics
      interval: {{ $monitor.interval }}
      # The alerts and the dashboard select by these two labels.
      relabelings:
        - {action: replace, targetLabel: job, replacement: nrt-operator-{{ $component }}}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
{{- end }}
