{{- if .Values.admissionPolicy.enabled }}
{{- $name := include "nrt.name" (list . "agent") }}
{{- $metadata := include "nrt.metadata" (dict "root" . "component" "agent" "clusterScoped" true) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE]
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        resources: [leases]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][0].orValue("")
    - name: target
      expression: >-
        request.operation == "DELETE" ? "" :
        request.resource.resource == "events" ? dyn(object).?source.?host.orValue("") :
        dyn(object).metadata.?name.orValue("")
  validations:
    - expression: request.operation != "DELETE"
      message: an agent may not delete
      reason: Forbidden
    - expression: variables.node != ""
      message: an agent's token must be bound to a pod or a Node
      reason: Forbidden
    - expression: variables.target == variables.node
      messageExpression: '"the agent of " + variables.node + " may write only for its own node"'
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
