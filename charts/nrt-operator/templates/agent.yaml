{{- $switches := dict "dra" "dra" "koordinator" "koordinator" "hints" "hints" "socketZones" "socket-zones" "cacheZones" "cache-zones" }}
{{- $owned := dict "nodename" "" "kubeletdir" "kubelet.dir" "devicepluginsdir" "kubelet.devicePluginsDir" "configz" "kubelet.configz" "kubeletconfig" "kubelet.configFile" "kubeletconfigdir" "kubelet.configDir" }}
{{- range $key, $_ := $switches }}
  {{- $_ := set $owned (lower $key) $key }}
{{- end }}

{{- range include "nrt.pools" . | fromJsonArray }}
{{- $values := .values }}
{{- $kubelet := $values.kubelet }}
{{- $name := include "nrt.name" (list $ "agent") }}
{{- if ne .pool "default" }}
  {{- $name = printf "%s-%s" $name .pool }}
{{- end }}
{{- $selector := set (include "nrt.selector" (list $ "agent") | fromYaml) "nrt-operator.io/pool" .pool }}
{{- $pod := dict "root" $ "component" "agent" "name" $name "selector" $selector "labels" $selector "values" $values "owned" $owned }}
{{- $mounts := include "nrt.kubeletMounts" $kubelet | fromJsonArray }}
{{- if $values.settings }}
  {{- $mounts = append $mounts (dict "name" "settings" "path" "/run/nrt-operator" "source" (dict "configMap" (dict "name" $name))) }}
{{- end }}
{{- include "nrt.settings" $pod }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nrt.metadata" $pod | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  minReadySeconds: {{ int $values.minReadySeconds }}
  updateStrategy:
    {{- if eq $values.updateStrategy.type "OnDelete" }}
    type: OnDelete
    {{- else }}
    {{- toYaml $values.updateStrategy | nindent 4 }}
    {{- end }}
  template:
    metadata:
      {{- include "nrt.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "nrt.podSpec" $pod | nindent 6 }}
      {{- with include "nrt.agentAffinity" . | fromJson }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - {{ include "nrt.container" $pod | indent 10 | trim }}
          args:
            - agent
            - {{ printf "--kubelet-dir=%s" (clean $kubelet.dir) | quote }}
            - {{ printf "--device-plugins-dir=%s" (clean $kubelet.devicePluginsDir) | quote }}
            {{- with $kubelet.configFile }}
            - {{ printf "--kubelet-config=%s" . | quote }}
            {{- end }}
            {{- with $kubelet.configDir }}
            - {{ printf "--kubelet-config-dir=%s" . | quote }}
            {{- end }}
            {{- if not $kubelet.configz }}
            - --configz=false
            {{- end }}
            {{- range $key, $flag := $switches }}
            {{- if get $values $key }}
            - --{{ $flag }}
            {{- end }}
            {{- end }}
            {{- if $values.settings }}
            - --config=/run/nrt-operator/settings.yaml
            {{- end }}
          env:
            - name: NRT_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NRT_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          securityContext:
            # The kubelet's socket and state files are root's alone.
            runAsUser: 0
            runAsGroup: 0
            {{- include "nrt.lockedDown" . | nindent 12 }}
            {{- with $values.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
          volumeMounts:
            {{- range $mounts }}
            - name: {{ .name }}
              mountPath: {{ quote .path }}
              readOnly: true
              {{- if .propagate }}
              # Without it this mount would pin other pods' volumes, and block their release.
              mountPropagation: HostToContainer
              {{- end }}
            {{- end }}
      volumes:
        {{- range $mounts }}
        - name: {{ .name }}
          {{- toYaml .source | nindent 10 }}
        {{- end }}
{{- end }}
