{{/* The KubeSchedulerConfiguration: ours, with scheduler.config merged in. docs/guides/scheduler.md explains its keys. */}}
{{- define "nrt.schedulerConfig" -}}
{{- $values := .Values.scheduler }}
{{- $given := deepCopy ($values.config | default dict) }}
{{- $fixed := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" }}
{{- include "nrt.keepFixed" (list "" $given $fixed "the chart writes that kind and version") }}
{{- include "nrt.scoreAllNodes" (list "" $given) }}
{{- $client := $given.clientConnection | default dict }}
{{- include "nrt.keepFixed" (list "clientConnection." $client (dict "kubeconfig" "") "the pod uses its own account") }}

{{- $election := $given.leaderElection | default dict }}
{{- $lease := dict "leaderElect" true "resourceLock" "leases" "resourceNamespace" .Release.Namespace "resourceName" $values.name }}
{{- include "nrt.keepFixed" (list "leaderElection." $election $lease "the extender follows the Lease that scheduler.name names") }}
{{- /* A standby tries for the Lease every 1 to 2.2 of these periods. The default of 2s is too slow for a failover in 30 s. */}}
{{- $election = merge $lease $election (dict "retryPeriod" "1s") }}

{{- $extender := dict "urlPrefix" "http://127.0.0.1:8888" "weight" (int $values.weight) "nodeCacheCapable" true "ignorable" false "httpTimeout" "30s" }}
{{- range list "filter" "prioritize" "bind" "preempt" }}
  {{- $_ := set $extender (printf "%sVerb" .) . }}
{{- end }}
{{- range $index, $other := $given.extenders }}
  {{- if regexMatch "^https?://(127\\.0\\.0\\.1|localhost):8888(/|$)" (toString $other.urlPrefix) }}
    {{- fail (printf "scheduler.config.extenders[%d] is the chart's own extender; remove it, and set scheduler.weight or scheduler.settings instead" $index) }}
  {{- else if $other.bindVerb }}
    {{- fail (printf "scheduler.config.extenders[%d] has a bindVerb, but kube-scheduler allows only one extender that binds, and ours must; remove the bindVerb" $index) }}
  {{- end }}
{{- end }}
{{- /* Ours is last, since it passes on only a sample of the nodes, which a later filter could refuse whole. */}}
{{- $extenders := append ($given.extenders | default list) $extender }}

{{- $profiles := $given.profiles | default (list dict) }}
{{- if gt (len $profiles) 1 }}
  {{- fail "scheduler.config.profiles has several entries, but the chart runs one profile; keep one" }}
{{- end }}
{{- $profile := include "nrt.schedulerProfile" (list $values (include "nrt.schedulerImage" . | fromJson).version (first $profiles)) | fromJson }}
{{- $ours := dict "leaderElection" $election "percentageOfNodesToScore" 100 "profiles" (list $profile) "extenders" $extenders }}
{{- merge $fixed $ours (omit $given "leaderElection" "profiles" "extenders") | toYaml }}
{{- end }}

{{/* The one profile, as JSON. Takes a list of the `scheduler` values, kube-scheduler's version and the user's profile. */}}
{{- define "nrt.schedulerProfile" -}}
{{- $values := first . }}
{{- $profile := last . }}
{{- include "nrt.keepFixed" (list "profiles[0]." $profile (dict "schedulerName" $values.name) "scheduler.name names the profile") }}
{{- include "nrt.scoreAllNodes" (list "profiles[0]." $profile) }}
{{- $plugins := $profile.plugins | default dict }}
{{- $multiPoint := $plugins.multiPoint | default dict }}
{{- $named := list }}
{{- range concat ($multiPoint.enabled | default list) ($multiPoint.disabled | default list) }}
  {{- $named = append $named .name }}
{{- end }}
{{- /*
The weights rank a pod's own preferences first, then alignment, then the default spreading of replicas, then packing.
Alignment and packing are both in the extender's score, so the others grow with its weight.
*/}}
{{- $enabled := list }}
{{- $weights := list (list "TaintToleration" 600000) (list "NodeAffinity" 400000) (list "InterPodAffinity" 400000) (list "PodTopologySpread" 1000) }}
{{- if semverCompare ">=1.35.0-0" (index . 1 | default "v1.0.0") }}
  {{- $weights = append $weights (list "DynamicResources" 400000) }}
{{- end }}
{{- range $weights }}
  {{- if not (or (has (first .) $named) (has "*" $named)) }}
    {{- $enabled = append $enabled (dict "name" (first .) "weight" (mul (last .) $values.weight)) }}
  {{- end }}
{{- end }}
{{- $_ := set $multiPoint "enabled" (concat $enabled ($multiPoint.enabled | default list)) }}
{{- $_ := set $profile "plugins" (set $plugins "multiPoint" $multiPoint) }}
{{- set $profile "schedulerName" $values.name | toJson }}
{{- end }}

{{/* Refuses a change to keys that the chart decides. Takes a list of their path, the user's map, ours and the reason. */}}
{{- define "nrt.keepFixed" -}}
{{- $given := index . 1 }}
{{- range $key, $value := index . 2 }}
  {{- if and (hasKey $given $key) (ne (toJson (get $given $key)) (toJson $value)) }}
    {{- fail (printf "scheduler.config.%s%s must be %s, because %s; remove it" (first $) $key (toJson $value) (last $)) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nrt.scoreAllNodes" -}}
{{- include "nrt.keepFixed" (concat . (list (dict "percentageOfNodesToScore" 100) "a sample could miss the only node with room")) }}
{{- end }}

{{/* scheduler.extraArgs as a JSON list, once none of them would break the pod. */}}
{{- define "nrt.schedulerArgs" -}}
{{- $args := .Values.scheduler.extraArgs | default list }}
{{- range $args }}
  {{- $flag := splitList "=" . | first | replace "_" "-" }}
  {{- if has $flag (list "--config" "--write-config-to") }}
    {{- fail (printf "scheduler.extraArgs: %s would replace the chart's configuration; set scheduler.config instead" $flag) }}
  {{- else if regexMatch "^--leader-elect(-resource-.*)?$" $flag }}
    {{- fail (printf "scheduler.extraArgs: %s would change the Lease that the extender follows; remove it" $flag) }}
  {{- else if has $flag (list "--secure-port" "--bind-address") }}
    {{- fail (printf "scheduler.extraArgs: %s would move the port of the readiness probe; remove it" $flag) }}
  {{- else if has $flag (list "--kubeconfig" "--master") }}
    {{- fail (printf "scheduler.extraArgs: %s would replace the pod's own account; remove it" $flag) }}
  {{- end }}
{{- end }}
{{- toJson $args }}
{{- end }}

{{/*
A version as the Kubernetes project tags its images, or nothing if the text is no version.
Vendors add to it, as in v1.34.1-gke.100, and people leave out the v or the patch.
*/}}
{{- define "nrt.plainVersion" -}}
{{- with regexFind "^1\\.[0-9]+(\\.[0-9]+(-(alpha|beta|rc)\\.[0-9]+)?)?" (trimPrefix "v" .) -}}
v{{ . }}{{ if eq (len (splitList "." .)) 2 }}.0{{ end }}
{{- end -}}
{{- end }}

{{/* kube-scheduler's image, as JSON with its name and its version. The version is empty if it is not known. */}}
{{- define "nrt.schedulerImage" -}}
{{- $image := .Values.scheduler.image }}
{{- $tag := $image.tag | default "" }}
{{- if not (or $tag $image.digest) }}
  {{- $cluster := .Capabilities.KubeVersion.Version }}
  {{- $tag = include "nrt.plainVersion" $cluster | required (printf "no kube-scheduler is known for Kubernetes %s; set scheduler.image.tag" $cluster) }}
{{- end }}
{{- $version := include "nrt.plainVersion" $tag }}
{{- /* Another repository may spell its tags in any way. */}}
{{- if and $version (eq $image.repository "registry.k8s.io/kube-scheduler") (regexMatch "^v?[0-9.]+$" $tag) }}
  {{- $tag = $version }}
{{- end }}
{{- $suffix := ternary (printf ":%s" $tag) (printf "@%s" $image.digest) (empty $image.digest) }}
{{- dict "name" (print $image.repository $suffix) "version" $version | toJson }}
{{- end }}

{{/*
The extender's --numa-nodes, or nothing for all nodes. By default it has a selector for each term of each DaemonSet's
node affinity. What a label selector cannot say, such as a taint or matchFields, is left out, which protects more nodes.
*/}}
{{- define "nrt.numaNodes" -}}
{{- $selectors := list }}
{{- $given := .Values.scheduler.numaNodes }}
{{- if kindIs "slice" $given }}
  {{- $selectors = $given }}
{{- else if ne (toString $given) "all" }}
  {{- range $pool := include "nrt.pools" . | fromJsonArray }}
    {{- $labels := list }}
    {{- range $key, $value := $pool.values.nodeSelector }}
      {{- $labels = append $labels (printf "%s=%s" $key $value) }}
    {{- end }}
    {{- $affinity := include "nrt.agentAffinity" $pool | fromJson }}
    {{- $required := get ($affinity.nodeAffinity | default dict) "requiredDuringSchedulingIgnoredDuringExecution" | default dict }}
    {{- if not $required.nodeSelectorTerms }}
      {{- $selectors = append $selectors (join "," $labels) }}
    {{- end }}
    {{- range $required.nodeSelectorTerms }}
      {{- /* An empty term matches no node. */}}
      {{- if or .matchExpressions .matchFields }}
        {{- $requirements := $labels }}
        {{- range .matchExpressions }}
          {{- $requirements = append $requirements (include "nrt.requirement" .) }}
        {{- end }}
        {{- $selectors = append $selectors (compact $requirements | join ",") }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if not (has "" $selectors) }}{{ uniq $selectors | join ";" }}{{ end }}
{{- end }}

{{/* One of a term's matchExpressions in kubectl's syntax, or nothing if that syntax cannot say it. */}}
{{- define "nrt.requirement" -}}
{{- $values := join "," (.values | default list) }}
{{- if has .operator (list "In" "NotIn") }}{{ .key }} {{ lower .operator }} ({{ $values }})
{{- else if eq .operator "Exists" }}{{ .key }}
{{- else if eq .operator "DoesNotExist" }}!{{ .key }}
{{- else if and (has .operator (list "Gt" "Lt")) (regexMatch "^[0-9]{1,18}$" $values) }}
  {{- .key }}{{ ternary ">" "<" (eq .operator "Gt") }}{{ $values }}
{{- end }}
{{- end }}
