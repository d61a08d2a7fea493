{{/*
One entry for each DaemonSet, as a JSON list: pool, values (`agent` with the pool's overrides) and expressions (which
nodes). Each pool leaves out the nodes of those before it, and `default` takes the rest.
*/}}
{{- define "nrt.pools" -}}
{{- $pools := list }}
{{- $taken := list }}
{{- $names := list "default" }}
{{- range .Values.pools }}
  {{- if has .name $names }}
    {{- fail (printf "pools: the name %q is taken; each pool needs its own, other than \"default\"" .name) }}
  {{- end }}
  {{- $names = append $names .name }}
  {{- $values := mergeOverwrite (deepCopy $.Values.agent) (deepCopy (.agent | default dict)) }}
  {{- $expressions := append $taken (dict "key" .label "operator" "In" "values" .values) }}
  {{- if $values.enabled }}
    {{- $pools = append $pools (dict "pool" .name "values" $values "expressions" $expressions) }}
  {{- end }}
  {{- $taken = append $taken (dict "key" .label "operator" "NotIn" "values" .values) }}
{{- end }}
{{- if .Values.agent.enabled }}
  {{- $pools = append $pools (dict "pool" "default" "values" .Values.agent "expressions" $taken) }}
{{- end }}
{{- toJson $pools }}
{{- end }}

{{/* A pool's `affinity`. Terms are alternatives, so the pool's expressions go into each of them. */}}
{{- define "nrt.agentAffinity" -}}
{{- $affinity := deepCopy (.values.affinity | default dict) }}
{{- if .expressions }}
  {{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
  {{- $terms := dig "nodeAffinity" $required "nodeSelectorTerms" list $affinity | default (list dict) }}
  {{- range $terms }}
    {{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $.expressions) }}
  {{- end }}
  {{- $_ := mergeOverwrite $affinity (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms))) }}
{{- end }}
{{- toJson $affinity }}
{{- end }}

{{/* The host's paths that the agent sees, as a JSON list of name, path (inside), source and propagate. Takes `kubelet`. */}}
{{- define "nrt.kubeletMounts" -}}
{{- $dir := clean .dir }}
{{- $top := ternary (printf "%s/pod-resources" $dir) $dir (eq true .podResourcesOnly) }}
{{- $source := dict "hostPath" (dict "path" $top "type" "Directory") }}
{{- $mounts := list (dict "name" "kubelet" "path" $top "source" $source "propagate" (not .podResourcesOnly)) }}

{{- $others := list (list "kubelet-config" .configFile "File") (list "kubelet-drop-ins" .configDir "DirectoryOrCreate") }}
{{- if not .podResourcesOnly }}
  {{- $others = append $others (list "device-plugins" .devicePluginsDir "Directory") }}
{{- end }}
{{- range $others }}
  {{- $path := index . 1 }}
  {{- if and $path (not (hasPrefix (printf "%s/" $top) (clean $path))) }}
    {{- $source := dict "hostPath" (dict "path" (clean $path) "type" (last .)) }}
    {{- $mounts = append $mounts (dict "name" (first .) "path" (clean $path) "source" $source) }}
  {{- end }}
{{- end }}

{{- if not .podResourcesOnly }}
  {{- range $index, $entry := .maskDirs }}
    {{- $path := clean (printf "%s/%s" $dir $entry) }}
    {{- $source := dict "emptyDir" dict }}
    {{- if not (has (base $path) (list "pods" "plugins" "plugins_registry")) }}
      {{- /*
      Every kubelet makes those three. Any other may be missing, and the runtime cannot make a mount point inside a
      read-only mount. So its mask is an empty directory within it, which the kubelet creates together with its parent.
      */}}
      {{- $source = dict "hostPath" (dict "path" (printf "%s/.nrt-operator-mask" $path) "type" "DirectoryOrCreate") }}
    {{- end }}
    {{- $mounts = append $mounts (dict "name" (printf "mask-dir-%d" $index) "path" $path "source" $source) }}
  {{- end }}
  {{- range $index, $entry := .maskFiles }}
    {{- $path := clean (printf "%s/%s" $dir $entry) }}
    {{- $source := dict "hostPath" (dict "path" "/dev/null" "type" "CharDevice") }}
    {{- $mounts = append $mounts (dict "name" (printf "mask-file-%d" $index) "path" $path "source" $source) }}
  {{- end }}
{{- end }}
{{- toJson $mounts }}
{{- end }}

{{/* The flags that the agent and its file server share. Takes `kubelet`. */}}
{{- define "nrt.kubeletPaths" -}}
- {{ printf "--kubelet-dir=%s" (clean .dir) | quote }}
- {{ printf "--device-plugins-dir=%s" (clean .devicePluginsDir) | quote }}
{{- with .configFile }}
- {{ printf "--kubelet-config=%s" . | quote }}
{{- end }}
{{- with .configDir }}
- {{ printf "--kubelet-config-dir=%s" . | quote }}
{{- end }}
{{- end }}

{{/* A container's rights and mounts. Takes a dict of values and mounts. */}}
{{- define "nrt.agentAccess" -}}
securityContext:
  # The kubelet's socket and state files are root's alone.
  runAsUser: 0
  runAsGroup: 0
  {{- include "nrt.lockedDown" . | nindent 2 }}
  {{- with .values.seLinuxOptions }}
  seLinuxOptions:
    {{- toYaml . | nindent 4 }}
  {{- end }}
volumeMounts:
  {{- range .mounts }}
  - name: {{ .name }}
    mountPath: {{ quote .path }}
    readOnly: {{ not .writable }}
    {{- if .propagate }}
    # Without it this mount would pin other pods' volumes, and block their release.
    mountPropagation: HostToContainer
    {{- end }}
  {{- end }}
{{- end }}
