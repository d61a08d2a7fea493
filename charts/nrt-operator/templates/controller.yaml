{{- if .Values.controller.enabled }}
{{- $values := .Values.controller }}
{{- $name := include "nrt.name" (list . "controller") }}
{{- $selector := include "nrt.selector" (list . "controller") | fromYaml }}
{{- $pod := dict "root" . "component" "controller" "name" $name "selector" $selector "values" $values "owned" (dict "startuptaint" "startupTaint" "wakescheduler" "wakeScheduler") }}
{{- $tolerations := $values.tolerations | default list }}
{{- with $values.startupTaint }}
  {{- /* Else, in a cluster whose nodes are all new, nothing could lift the taint. */}}
  {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
{{- end }}
{{- include "nrt.settings" $pod }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nrt.metadata" $pod | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- include "nrt.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "nrt.podSpec" $pod | nindent 6 }}
      {{- with $values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "nrt.spread" $selector | nindent 6 }}
      containers:
        - {{ include "nrt.container" $pod | indent 10 | trim }}
          args:
            - controller
            {{- if not $values.wakeScheduler }}
            - --wake-scheduler=false
            {{- end }}
            {{- with $values.startupTaint }}
            - {{ printf "--startup-taint=%s" . | quote }}
            {{- end }}
            {{- if $values.settings }}
            - --config=/run/nrt-operator/settings.yaml
            {{- end }}
          env:
            - name: NRT_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          {{- include "nrt.unprivileged" . | nindent 10 }}
      {{- if $values.settings }}
          volumeMounts:
            - {name: settings, mountPath: /run/nrt-operator, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
      {{- end }}
{{- if $values.podDisruptionBudget.enabled }}
{{ include "nrt.disruptionBudget" $pod }}
{{- end }}
{{- end }}
