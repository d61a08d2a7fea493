{{- if .Values.scheduler.enabled }}
{{- $values := .Values.scheduler }}
{{- $name := include "nrt.name" (list . "scheduler") }}
{{- $selector := include "nrt.selector" (list . "scheduler") | fromYaml }}
{{- $config := include "nrt.schedulerConfig" . }}
{{- $templates := and $values.autoscaler.enabled $values.autoscaler.templates }}
{{- $owned := dict "address" "" "port" "" "schedulername" "name" "scoring" "scoring" "whenunknown" "whenUnknown" "preempt" "preempt" "autoscaler" "autoscaler.enabled" "maxnewnodes" "autoscaler.maxNewNodes" "nodetemplates" "autoscaler.templates" "routingwebhook" "routing.enabled" "routingport" "routing.port" "numanodes" "numaNodes" "leaderlease" "" "schedulerversion" "image.tag" }}
{{- $pod := dict "root" . "component" "scheduler" "container" "extender" "name" $name "selector" $selector "values" $values "owned" $owned "config" (print $config (ternary (toJson $templates) "" (not (empty $templates)))) "routingPort" (and $values.routing.enabled $values.routing.port) }}
{{- $image := include "nrt.schedulerImage" . | fromJson }}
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
            - --scheduler-name={{ $values.name }}
            {{- if $values.routing.enabled }}
            - --routing-webhook={{ include "nrt.name" (list . "routing") }}
            - --routing-port={{ int $values.routing.port }}
            {{- end }}
            {{- if $values.autoscaler.enabled }}
            - --autoscaler=true
            - --max-new-nodes={{ int $values.autoscaler.maxNewNodes }}
            {{- end }}
            {{- if $templates }}
            - --node-templates=/run/node-templates/templates.yaml
            {{- end }}
            - --scoring={{ $values.scoring }}
            - --when-unknown={{ $values.whenUnknown }}
            {{- if not $values.preempt }}
            - --preempt=false
            {{- end }}
            - --leader-lease={{ .Release.Namespace }}/{{ $values.name }}
            {{- with include "nrt.numaNodes" . }}
            - {{ printf "--numa-nodes=%s" . | quote }}
            {{- end }}
            {{- with $image.version }}
            - --scheduler-version={{ . }}
            {{- end }}
            {{- if $values.settings }}
            - --config=/run/nrt-operator/settings.yaml
            {{- end }}
          {{- include "nrt.unprivileged" . | nindent 10 }}
          {{- if or $values.settings $templates }}
          volumeMounts:
            {{- if $values.settings }}
            - {name: settings, mountPath: /run/nrt-operator, readOnly: true}
            {{- end }}
            {{- if $templates }}
            - {name: templates, mountPath: /run/node-templates, readOnly: true}
            {{- end }}
          {{- end }}
        - name: kube-scheduler
          image: {{ quote $image.name }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/run/kube-scheduler/config.yaml
            # Its port serves only the readiness probe, which needs no client CA from kube-system.
            - --authentication-skip-lookup=true
            {{- range include "nrt.schedulerArgs" . | fromJsonArray }}
            - {{ quote . }}
            {{- end }}
          # These two ask the extender. If it is dead, hung or cannot read the cluster, the kubelet stops kube-scheduler,
          # which releases its Lease.
          # The startup probe is short too, because the restarted kube-scheduler may win the Lease back.
          startupProbe:
            httpGet: {path: /leadz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /leadz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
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
        {{- if $templates }}
        - name: templates
          configMap: {name: {{ include "nrt.name" (list . "autoscaler") }}}
        {{- end }}
        {{- if $values.settings }}
        - name: settings
          configMap: {name: {{ $name }}}
        {{- end }}
{{- if $values.podDisruptionBudget.enabled }}
{{ include "nrt.disruptionBudget" $pod }}
{{- end }}
{{- end }}
