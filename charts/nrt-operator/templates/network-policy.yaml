{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range $component := include "nrt.components" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "nrt.metadata" (dict "root" $ "component" $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "nrt.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - {port: 8080, protocol: TCP}
      {{- with $policy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if and (eq $component "scheduler") $.Values.scheduler.routing.enabled }}
    # The API servers' addresses are not known.
    - ports:
        - {port: {{ int $.Values.scheduler.routing.port }}, protocol: TCP}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
