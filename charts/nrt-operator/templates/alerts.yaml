{{- if .Values.monitoring.alerts.enabled }}
{{- $unmatched := .Values.monitoring.alerts.without | default list }}
{{- $groups := list }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- $rules := list }}
  {{- range .rules }}
    {{- if has .alert $unmatched }}
      {{- $unmatched = without $unmatched .alert }}
    {{- else }}
      {{- $rules = append $rules . }}
    {{- end }}
  {{- end }}
  {{- if and $rules (has (trimPrefix "nrt-operator-" .name) (include "nrt.components" $ | fromJsonArray)) }}
    {{- $groups = append $groups (dict "name" .name "rules" $rules) }}
  {{- end }}
{{- end }}
{{- with $unmatched }}
  {{- fail (printf "monitoring.alerts.without: there is no alert %q; docs/guides/monitoring.md lists them" (first .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "alerts" "labels" .Values.monitoring.alerts.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
