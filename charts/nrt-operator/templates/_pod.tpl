{{/*
What the pods of all components share. Each takes a dict of root, component, name (of the workload),
selector (its labels) and values (its section of the values).
*/}}

{{- define "nrt.podMetadata" -}}
labels:
  {{- merge dict .selector (.values.podLabels | default dict) | toYaml | nindent 2 }}
{{- $annotations := deepCopy (.values.podAnnotations | default dict) }}
{{- $_ := set $annotations "kubectl.kubernetes.io/default-container" (.container | default .component) }}
{{- with .config }}
{{- $_ := set $annotations "checksum/config" (sha256sum .) }}
{{- end }}
{{- with .values.settings }}
{{- $_ := set $annotations "checksum/settings" (toJson . | sha256sum) }}
{{- end }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "nrt.podSpec" -}}
serviceAccountName: {{ include "nrt.name" (list .root .component) }}
# A Service named nrt-... would inject NRT_* variables.
enableServiceLinks: false
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "nrt.container" -}}
name: {{ .container | default .component }}
image: {{ include "nrt.image" .root | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
ports:
  - {name: metrics, containerPort: 8080}
  {{- with .routingPort }}
  - {name: routing, containerPort: {{ int . }}}
  {{- end }}
# Python's start takes seconds of CPU time, which a busy node hands out slowly.
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
terminationMessagePolicy: FallbackToLogsOnError
{{- with .values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "nrt.lockedDown" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/*
The ConfigMap for `settings`, if there are any. Also takes `owned`: settings that the chart decides, each with the
value to use instead. A flag would override them in silence, or their mounts and roles would be missing.
*/}}
{{- define "nrt.settings" -}}
{{- $owned := merge (dict "config" "" "kubeconfig" "" "namespace" "" "httpport" "" "httpaddress" "") .owned -}}
{{- range $key, $_ := .values.settings }}
  {{- $spelling := $key | lower | replace "-" "" | replace "_" "" }}
  {{- if hasKey $owned $spelling }}
    {{- $fix := "remove it" }}
    {{- with get $owned $spelling }}{{ $fix = printf "set %s.%s instead" $.component . }}{{ end }}
    {{- fail (printf "%s.settings.%s is set by the chart; %s" $.component $key $fix) }}
  {{- end }}
{{- end }}
{{- with .values.settings }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nrt.metadata" $ | nindent 2 }}
data:
  settings.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}

{{- define "nrt.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  {{- include "nrt.lockedDown" . | nindent 2 }}
{{- end }}

{{/* Keeps replicas on different nodes where it can. Takes their labels. */}}
{{- define "nrt.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- toYaml . | nindent 8 }}
{{- end }}

{{- define "nrt.disruptionBudget" -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "nrt.metadata" . | nindent 2 }}
spec:
  # Unlike minAvailable, this never blocks a drain when there is one replica.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml .selector | nindent 6 }}
{{- end }}
