{{- $switches := dict "dra" "dra" "koordinator" "koordinator" "hints" "hints" "socketZones" "socket-zones" "cacheZones" "cache-zones" }}
{{- $owned := dict "nodename" "" "kubeletdir" "kubelet.dir" "devicepluginsdir" "kubelet.devicePluginsDir" "configz" "kubelet.configz" "kubeletconfig" "kubelet.configFile" "kubeletconfigdir" "kubelet.configDir" "kubeletfiles" "" }}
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
{{- $ofHost := include "nrt.kubeletMounts" $kubelet | fromJsonArray }}
{{- $mounts := $ofHost }}
{{- $ofServer := list }}
{{- $socket := "/run/kubelet-files/socket" }}
{{- if not $kubelet.podResourcesOnly }}
  {{- $shared := dict "name" "kubelet-files" "path" (dir $socket) "source" (dict "emptyDir" (dict "medium" "Memory" "sizeLimit" "1Mi")) }}
  {{- /* The API server adds the token to each container that mounts nothing at its path. */}}
  {{- $noToken := dict "name" "no-token" "path" "/var/run/secrets/kubernetes.io/serviceaccount" "source" (dict "emptyDir" dict) }}
  {{- $ofServer = concat $ofHost (list $noToken (set (deepCopy $shared) "writable" true)) }}
  {{- $mounts = list $shared }}
{{- end }}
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
            {{- include "nrt.kubeletPaths" $kubelet | nindent 12 }}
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
            {{- if $ofServer }}
            - {name: NRT_KUBELET_FILES, value: {{ $socket }}}
            {{- end }}
          {{- include "nrt.agentAccess" (dict "values" $values "mounts" $mounts) | nindent 10 }}
        {{- if $ofServer }}
        # Only this container mounts the kubelet's directory. It has no token and no port: see docs/reference/security.md.
        - name: kubelet-files
          image: {{ include "nrt.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - kubelet-files
            - --kubelet-files={{ $socket }}
            {{- include "nrt.kubeletPaths" $kubelet | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $values.fileServerResources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "nrt.agentAccess" (dict "values" $values "mounts" $ofServer) | nindent 10 }}
        {{- end }}
      volumes:
        {{- range concat $ofServer (ternary (rest $mounts) $mounts (not (empty $ofServer))) }}
        - name: {{ .name }}
          {{- toYaml .source | nindent 10 }}
        {{- end }}
{{- end }}
