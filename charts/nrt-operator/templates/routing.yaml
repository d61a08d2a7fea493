{{- if and .Values.scheduler.enabled .Values.scheduler.routing.enabled }}
{{- $routing := .Values.scheduler.routing }}
{{- $name := include "nrt.name" (list . "routing") }}
{{- $metadata := include "nrt.metadata" (dict "root" . "component" "routing" "clusterScoped" true) }}
{{- $notDisabled := dict "key" "nrt-operator.io/routing" "operator" "NotIn" "values" (list "disabled") }}
{{- $notOurs := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" .Release.Namespace | uniq) }}
{{- $namespaces := deepCopy ($routing.namespaceSelector | default dict) }}
{{- $_ := set $namespaces "matchExpressions" (concat (list $notOurs $notDisabled) ($namespaces.matchExpressions | default list)) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "nrt.metadata" (dict "root" . "component" "routing") | nindent 2 }}
spec:
  selector:
    {{- include "nrt.selector" (list . "scheduler") | nindent 4 }}
  ports:
    - {name: https, port: {{ int $routing.port }}, targetPort: routing}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- $metadata | nindent 2 }}
webhooks:
  - name: routing.nrt-operator.io
    # Each extender adds its own certificate to the caBundle.
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, path: /route, port: {{ int $routing.port }}}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    # A later webhook may inject a device. A skipped webhook is never called again, so only exempt pods are skipped.
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      {{- toYaml $namespaces | nindent 6 }}
    objectSelector:
      matchExpressions:
        {{- toYaml (list $notDisabled) | nindent 8 }}
    matchConditions:
      - name: has-the-default-scheduler
        expression: object.spec.?schedulerName.orValue("") in ["", "default-scheduler"]
      - name: names-no-node
        expression: object.spec.?nodeName.orValue("") == ""
      - name: is-of-no-daemon-set
        expression: '!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet")'
{{- if .Values.admissionPolicy.enabled }}
---
# Whoever may change a webhook can have any object sent to them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-the-scheduler
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "nrt.name" (list . "scheduler") }}"
  variables:
    - {name: new, expression: "dyn(object).webhooks[0]"}
    - {name: old, expression: "dyn(oldObject).webhooks[0]"}
  validations:
    - expression: >-
        request.operation == "UPDATE" && size(dyn(object).webhooks) == 1 && size(dyn(oldObject).webhooks) == 1 &&
        size(variables.new) == size(variables.old) &&
        variables.new.all(key, key == "clientConfig" || (key in variables.old && variables.new[key] == variables.old[key])) &&
        ["service", "url"].all(key, variables.new.clientConfig[?key] == variables.old.clientConfig[?key]) &&
        ["labels", "annotations", "ownerReferences", "finalizers"].all(key, dyn(object).metadata[?key] == dyn(oldObject).metadata[?key])
      message: the scheduler may change only its webhook's caBundle
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $metadata | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
