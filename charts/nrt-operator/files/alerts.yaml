# A plain Prometheus rule file. It expects the jobs nrt-operator-agent, -controller and -scheduler, and a `node` label.
# docs/guides/monitoring.md says what to do for each alert.
groups:
  - name: nrt-operator-agent
    rules:
      - alert: NrtAgentNotReady
        expr: min by (node) ({__name__=~"up|nrt_ready", job="nrt-operator-agent"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent of {{ $labels.node }} is not ready or cannot be scraped. Its log names the cause.
      - alert: NrtKubeletCallsFailing
        expr: sum by (node) (rate(nrt_agent_kubelet_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls on the pod-resources socket of {{ $labels.node }} keep failing.
      - alert: NrtPublishingSlow
        expr: histogram_quantile(0.9, sum by (node, le) (rate(nrt_agent_publish_delay_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Changes on {{ $labels.node }} take over a second to reach its object.
      - alert: NrtObjectOverwritten
        expr: sum by (node) (increase(nrt_agent_overwrites_total[15m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Another publisher keeps overwriting the object of {{ $labels.node }}.
      - alert: NrtPodsRejected
        expr: sum by (node, reason) (increase(nrt_agent_topology_rejections_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The kubelet of {{ $labels.node }} has rejected pods with {{ $labels.reason }}.
      - alert: NrtContainersMisaligned
        expr: max by (node) (nrt_node_misaligned_containers) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Containers on {{ $labels.node }} are not aligned. `kubectl nrt pods -A --misaligned` names them.
  - name: nrt-operator-controller
    rules:
      - alert: NrtControllerNoLeader
        expr: absent(nrt_controller_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No controller leads, so objects go unchecked and waiting pods are not retried.
      - alert: NrtControllerFailing
        expr: sum(rate(nrt_controller_errors_total[10m])) > 0 or min(nrt_ready{job="nrt-operator-controller"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller is not ready, or its calls to the API server keep failing.
      - alert: NrtAgentOutage
        expr: max(nrt_controller_agent_outage) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Most agents are silent, so schedulers place pods by old figures.
      - alert: NrtObjectsStale
        expr: max(nrt_controller_objects{state="stale"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Objects whose agent is silent: {{ $value }}."
      - alert: NrtObjectsInvalid
        expr: max(nrt_controller_objects{state="invalid"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Objects that break a rule: {{ $value }}."
      - alert: NrtNodesWithoutObject
        expr: max(nrt_controller_nodes_without_object) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Nodes with no object, where no scheduler can tell which pods the kubelet admits: {{ $value }}."
  - name: nrt-operator-scheduler
    rules:
      - alert: NrtPodsWaitForAlignment
        expr: max(nrt_extender_longest_wait_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod has waited over ten minutes for a NUMA zone. `kubectl describe pod` gives the reason.
      - alert: NrtExtenderFailing
        expr: >-
          sum(rate(nrt_extender_bindings_total{result="error"}[10m])) > 0
          or min({__name__=~"up|nrt_ready", job="nrt-operator-scheduler"}) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: An extender is not ready, or cannot create Bindings.
      - alert: NrtSchedulerNoLeader
        expr: absent(nrt_extender_leader == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No kube-scheduler with a working extender leads, so its pods stay Pending and new ones are not routed to it.
      - alert: NrtPodsNotRouted
        expr: min(nrt_extender_routing_down) == 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: New pinned pods go to the default scheduler, since ours cannot place pods or its webhook is not trusted.
      - alert: NrtNodeRequestsUnanswered
        expr: max(nrt_extender_oldest_placeholder_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node autoscaler has not brought a node that was asked for over 15 minutes ago.
      - alert: NrtSchedulerVersionBehind
        expr: max(nrt_extender_scheduler_versions_behind) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Minor versions by which the chart's kube-scheduler is behind the cluster: {{ $value }}."
