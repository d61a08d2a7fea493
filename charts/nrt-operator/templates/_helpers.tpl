{{/* At most 52 characters, so that a Service named NAME-controller is valid. */}}
{{- define "nrt.fullname" -}}
{{- $default := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $default | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* The next three take (list $ COMPONENT). */}}
{{- define "nrt.name" -}}
{{ include "nrt.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "nrt.selector" -}}
app.kubernetes.io/name: {{ (first .).Chart.Name }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "nrt.labels" -}}
{{- $root := first . -}}
{{ include "nrt.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* Takes a dict of root, component and optionally name, namespace, labels and clusterScoped. */}}
{{- define "nrt.metadata" -}}
{{- $of := list .root .component -}}
name: {{ .name | default (include "nrt.name" $of) }}
{{- if not .clusterScoped }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
{{- end }}
labels:
  {{- merge (include "nrt.labels" $of | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* The components that are installed, as a JSON list. */}}
{{- define "nrt.components" -}}
{{- $components := ternary (list "agent" "controller") (list "agent") .Values.controller.enabled -}}
{{- ternary (append $components "scheduler") $components .Values.scheduler.enabled | toJson -}}
{{- end }}

{{- define "nrt.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}
