{{/* docs/guides/scheduler.md explains each of the extender's keys. */}}
{{- define "nrt.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ .Values.scheduler.name | quote }}
percentageOfNodesToScore: 100
profiles:
  - schedulerName: {{ .Values.scheduler.name | quote }}
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    weight: {{ int .Values.scheduler.weight }}
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
{{- end }}
