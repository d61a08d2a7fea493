# For `promtool test rules`. Each case lists all that fires at a moment, so it also shows what stays quiet.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster with restarts, a stray edit and a change of leader
    interval: 1m
    input_series:
      - {series: 'up{job="nrt-operator-agent", node="n1"}', values: 1x20 0x2 1x40}
      - {series: 'up{job="another", node="n1"}', values: 0x60}
      - {series: 'nrt_ready{job="nrt-operator-agent", node="n1"}', values: 1x20 0x5 1x40}
      - {series: 'nrt_agent_kubelet_errors_total{node="n1"}', values: 0x20 12x40}
      - {series: 'nrt_agent_overwrites_total{node="n1"}', values: 0x10 2x50}
      - {series: 'nrt_agent_topology_rejections_total{node="n1", reason="TopologyAffinityError"}', values: 3x60}
      - {series: 'nrt_agent_publish_delay_seconds_bucket{node="n1", le="0.1"}', values: 0+10x60}
      - {series: 'nrt_agent_publish_delay_seconds_bucket{node="n1", le="+Inf"}', values: 0+10x60}
      - {series: 'nrt_controller_leader{pod="a"}', values: 1x20 0x40}
      - {series: 'nrt_controller_leader{pod="b"}', values: 0x22 1x40}
      - {series: 'nrt_extender_leader{pod="a"}', values: 1x20 0x40}
      - {series: 'nrt_extender_leader{pod="b"}', values: 0x21 1x40}
      - {series: nrt_extender_scheduler_versions_behind, values: 0x10 1x30 0x20}
      - {series: nrt_controller_errors_total, values: 0x20 3x40}
      - {series: 'nrt_controller_objects{state="sound"}', values: 5x60}
      - {series: 'nrt_controller_objects{state="stale"}', values: 0x20 1x3 0x40}
      - {series: 'nrt_controller_objects{state="invalid"}', values: 0x60}
      - {series: nrt_controller_nodes_without_object, values: 0x20 1x5 0x40}
      - {series: nrt_controller_agent_outage, values: 0x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: each trouble of an agent, on a node of its own
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x60}
      - {series: nrt_extender_leader, values: 1x60}
      - {series: 'up{job="nrt-operator-agent", node="down"}', values: 0x60}
      - {series: 'up{job="nrt-operator-agent", node="unready"}', values: 1x60}
      - {series: 'nrt_ready{job="nrt-operator-agent", node="unready"}', values: 0x60}
      - {series: 'nrt_agent_kubelet_errors_total{node="limited"}', values: 0+1x60}
      - {series: 'nrt_agent_publish_delay_seconds_bucket{node="slow", le="1"}', values: 0+5x60}
      - {series: 'nrt_agent_publish_delay_seconds_bucket{node="slow", le="2.5"}', values: 0+10x60}
      - {series: 'nrt_agent_publish_delay_seconds_bucket{node="slow", le="+Inf"}', values: 0+10x60}
      - {series: 'nrt_agent_overwrites_total{node="shared"}', values: 0+1x60}
      - {series: 'nrt_agent_topology_rejections_total{node="full", reason="TopologyAffinityError"}', values: 0x35 1x25}
    promql_expr_test:
      - expr: &firing sum by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="NrtAgentNotReady", node="down"}', value: 1}
          - {labels: '{alertname="NrtAgentNotReady", node="unready"}', value: 1}
          - {labels: '{alertname="NrtKubeletCallsFailing", node="limited"}', value: 1}
          - {labels: '{alertname="NrtPublishingSlow", node="slow"}', value: 1}
          - {labels: '{alertname="NrtObjectOverwritten", node="shared"}', value: 1}
          - {labels: '{alertname="NrtPodsRejected", node="full"}', value: 1}

  - name: what the controller finds
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x60}
      - {series: nrt_extender_leader, values: 1x60}
      - {series: nrt_controller_errors_total, values: 0+1x60}
      - {series: nrt_controller_agent_outage, values: 1x60}
      - {series: 'nrt_controller_objects{state="stale"}', values: 4x60}
      - {series: 'nrt_controller_objects{state="invalid"}', values: 1x60}
      - {series: nrt_controller_nodes_without_object, values: 2x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="NrtControllerFailing"}', value: 1}
          - {labels: '{alertname="NrtAgentOutage"}', value: 1}
          - {labels: '{alertname="NrtObjectsStale"}', value: 1}
          - {labels: '{alertname="NrtObjectsInvalid"}', value: 1}
          - {labels: '{alertname="NrtNodesWithoutObject"}', value: 1}
    alert_rule_test:
      - alertname: NrtObjectsStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Objects whose agent is silent: 4."}

  - name: a controller that runs but cannot lead
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 0x60}
      - {series: nrt_extender_leader, values: 1x60}
      - {series: 'nrt_ready{job="nrt-operator-controller"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NrtControllerNoLeader"}', value: 1}
          - {labels: '{alertname="NrtControllerFailing"}', value: 1}

  - name: no controller at all
    interval: 1m
    input_series:
      - {series: nrt_extender_leader, values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NrtControllerNoLeader"}', value: 1}

  - name: pods that wait or are misaligned, and an extender that cannot bind
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x60}
      - {series: nrt_extender_leader, values: 1x60}
      - {series: nrt_extender_longest_wait_seconds, values: 0+60x60}
      - {series: 'nrt_extender_bindings_total{result="error"}', values: 0+1x60}
      - {series: 'nrt_node_misaligned_containers{node="n1"}', values: 2x60}
      - {series: 'nrt_node_misaligned_containers{node="n2"}', values: 1x5 0x55}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NrtPodsWaitForAlignment"}', value: 1}
          - {labels: '{alertname="NrtExtenderFailing"}', value: 1}
          - {labels: '{alertname="NrtContainersMisaligned", node="n1"}', value: 1}

  - name: kube-scheduler is dead beside a ready extender
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x60}
      - {series: 'up{job="nrt-operator-scheduler"}', values: 1x60}
      - {series: 'nrt_ready{job="nrt-operator-scheduler"}', values: 1x60}
      - {series: nrt_extender_leader, values: 1x5 0x55}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NrtSchedulerNoLeader"}', value: 1}

  - name: no scheduler at all
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NrtSchedulerNoLeader"}', value: 1}

  - name: the cluster was upgraded, and the chart was not
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x90}
      - {series: nrt_extender_leader, values: 1x90}
      - {series: nrt_extender_scheduler_versions_behind, values: 0x5 1x85}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="NrtSchedulerVersionBehind"}', value: 1}

  - name: no replica's webhook is trusted
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x60}
      - {series: nrt_extender_leader, values: 1x60}
      - {series: 'nrt_extender_routing_down{pod="a"}', values: 1x60}
      - {series: 'nrt_extender_routing_down{pod="b"}', values: 0x10 1x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NrtPodsNotRouted"}', value: 1}

  - name: the autoscaler brings no node
    interval: 1m
    input_series:
      - {series: nrt_controller_leader, values: 1x60}
      - {series: nrt_extender_leader, values: 1x60}
      - {series: nrt_extender_oldest_placeholder_seconds, values: 0+60x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="NrtNodeRequestsUnanswered"}', value: 1}
