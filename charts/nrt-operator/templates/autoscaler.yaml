{{- if .Values.scheduler.enabled }}
{{- $values := .Values.scheduler.autoscaler }}
{{- $name := include "nrt.name" (list . "autoscaler") }}
{{- $account := include "nrt.name" (list . "scheduler") }}
{{- $clusterWide := include "nrt.metadata" (dict "root" . "component" "autoscaler" "clusterScoped" true) }}
{{- $inNamespace := include "nrt.metadata" (dict "root" . "component" "autoscaler") }}
{{- /* The upgrade that turns it off leaves the right to remove our marks, if some Node still has one. */}}
{{- $hasMarks := false }}
{{- if and (not $values.enabled) (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $name) }}
  {{- range (lookup "v1" "Node" "" "").items }}
    {{- if or (hasKey (.metadata.annotations | default dict) "nrt-operator.io/guard") (hasKey (.metadata.labels | default dict) "nrt-operator.io/present") }}
      {{- $hasMarks = true }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if or $values.enabled $hasMarks }}
{{- range $kind := ternary (list "ClusterRole" "Role") (list "ClusterRole") (eq true $values.enabled) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- ternary $inNamespace $clusterWide (eq $kind "Role") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [{{ ternary "pods" "nodes" (eq $kind "Role") }}], verbs: [{{ ternary "create" "patch" (eq $kind "Role") }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- ternary $inNamespace $clusterWide (eq $kind "Role") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if .Values.admissionPolicy.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $clusterWide | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: is-the-scheduler
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: ours
      expression: >-
        {"labels": ["nrt-operator.io/present"],
        "annotations": ["nrt-operator.io/guard", "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"]}
  validations:
    - expression: >-
        request.resource.resource != "pods" || (
        variables.new.spec.schedulerName == "nrt-operator-placeholder" &&
        variables.new.spec.?automountServiceAccountToken.orValue(true) == false &&
        variables.new.spec.all(key, key in ["affinity", "automountServiceAccountToken", "containers", "dnsPolicy",
        "enableServiceLinks", "imagePullSecrets", "nodeSelector", "preemptionPolicy", "priority", "priorityClassName", "restartPolicy",
        "schedulerName", "securityContext", "serviceAccount", "serviceAccountName", "terminationGracePeriodSeconds", "tolerations"]) &&
        variables.new.spec.containers.all(each, each.image == "placeholder.invalid/never" &&
        each.all(key, key in ["env", "image", "imagePullPolicy", "name", "resources", "securityContext",
        "terminationMessagePath", "terminationMessagePolicy"])) &&
        variables.new.metadata.?finalizers.orValue([]).size() == 0)
      message: the scheduler may create only placeholders that cannot run
      reason: Forbidden
    - expression: >-
        request.resource.resource != "nodes" || (
        variables.new.spec == variables.old.spec &&
        ["ownerReferences", "finalizers"].all(key, variables.new.metadata[?key] == variables.old.metadata[?key]) &&
        ["labels", "annotations"].all(part,
        variables.old.metadata[?part].orValue({}).all(key, key in variables.ours[part] || variables.new.metadata[?part][?key].hasValue()) &&
        variables.new.metadata[?part].orValue({}).all(key, {{ if $values.enabled }}key in variables.ours[part] || {{ end }}variables.new.metadata[?part][?key] == variables.old.metadata[?part][?key])))
      message: the scheduler may {{ ternary "change" "remove" (eq true $values.enabled) }} only its own label and annotations of a Node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $clusterWide | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
{{- if and $values.enabled $values.templates }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $inNamespace | nindent 2 }}
data:
  templates.yaml: |
    {{- range $values.templates }}
    ---
    {{- . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
