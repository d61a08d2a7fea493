{{- if .Values.scheduler.enabled }}
{{- $values := .Values.scheduler }}
{{- $name := include "nrt.name" (list . "scheduler") }}
{{- $selector := include "nrt.selector" (list . "scheduler") | fromYaml }}
{{- $config := include "nrt.schedulerConfig" . }}
{{- $owned := dict "address" "" "port" "" "schedulername" "name" "scoring" "scoring" "whenunknown" "whenUnknown" }}
{{- $pod := dict "root" . "component" "scheduler" "container" "extender" "name" $name "selector" $selector "values" $values "owned" $owned "config" $config }}
{{- /* Vendors add to the version, as in v1.34.1-gke.100. The Kubernetes project's images have the plain one. */}}
{{- $tag := $values.image.tag | default (regexFind "^v[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version) }}
{{- include "nrt.settings" $pod }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "scheduler" "name" (printf "%s-config" $name)) | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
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
      {{- with $values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "nrt.spread" $selector | nindent 6 }}
      containers:
        - {{ include "nrt.container" $pod | indent 10 | trim }}
          args:
            - extender
            - --scoring={{ $values.scoring }}
            - --when-unknown={{ $values.whenUnknown }}
            {{- if $values.settings }}
            - --config=/run/nrt-operator/settings.yaml
            {{- end }}
          {{- include "nrt.unprivileged" . | nindent 10 }}
          {{- if $values.settings }}
          volumeMounts:
            - {name: settings, mountPath: /run/nrt-operator, readOnly: true}
          {{- end }}
        - name: kube-scheduler
          image: {{ printf "%s:%s" $values.image.repository $tag | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/run/kube-scheduler/config.yaml
            # Its port serves only the probes, which need no client CA from kube-system.
            - --authentication-skip-lookup=true
          startupProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 20
            timeoutSeconds: 15
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $values.kubeSchedulerResources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "nrt.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /run/kube-scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}-config}
        {{- if $values.settings }}
        - name: settings
          configMap: {name: {{ $name }}}
        {{- end }}
{{- if $values.podDisruptionBudget.enabled }}
{{ include "nrt.disruptionBudget" $pod }}
{{- end }}
{{- end }}
