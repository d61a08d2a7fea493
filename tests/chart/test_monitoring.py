"""The alert rules under promtool, and the names that they, the dashboard and the docs rely on."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.controller.metrics import ClusterCounts, ControllerMetrics
from nrt_operator.extender.metrics import ExtenderMetrics
from sandbox.cache import promtool
from sandbox.chart import CHART
from tests.support.rendering import EVERYTHING_ON, of_kind, render

CASES = Path(__file__).with_name("alert_cases.yaml")
MANUAL = CHART.parents[1] / "docs/guides/monitoring.md"
SUFFIXES = {"counter": "_total", "histogram": "_bucket"}


@pytest.fixture(scope="module")
def documents():
    return render(EVERYTHING_ON)


def rules_in(documents):
    return [rule for group in of_kind(documents, "PrometheusRule")[0]["spec"]["groups"] for rule in group["rules"]]


def queries_in(documents):
    (data,) = (item["data"] for item in of_kind(documents, "ConfigMap") if "nrt-operator.json" in item["data"])
    return [target["expr"] for panel in json.loads(data["nrt-operator.json"])["panels"] for target in panel["targets"]]


def exported():
    registries = (
        AgentMetrics().registry,
        ExtenderMetrics(list, bool).registry,
        ControllerMetrics(lambda: True, lambda: ClusterCounts({}, 0, False, 0, 0)).registry,
    )
    families = [family for registry in registries for family in registry.collect()]
    return {"nrt_ready", *(family.name + SUFFIXES.get(family.type, "") for family in families)}


def check_with_promtool(folder, *arguments):
    result = subprocess.run([promtool(), *arguments], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_fires_when_it_should_and_only_then(documents, tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(of_kind(documents, "PrometheusRule")[0]["spec"]))
    check_with_promtool(tmp_path, "test", "rules", shutil.copy(CASES, tmp_path))
    assert set(re.findall(r"Nrt\w+", CASES.read_text())) == {rule["alert"] for rule in rules_in(documents)}


def test_the_dashboards_queries_parse(documents, tmp_path):
    rules = [{"record": "panel", "expr": query.replace("$__rate_interval", "5m")} for query in queries_in(documents)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    check_with_promtool(tmp_path, "check", "rules", "rules.yaml")


@pytest.mark.parametrize(
    ("controllers", "extenders", "total"), [([0], [3, 0], 3), ([], [3, 3], 3), ([2], [], 2), ([2], [0, 3], 5)]
)
def test_the_waiting_pods_are_those_of_both_schedulers(documents, tmp_path, controllers, extenders, total):
    (query,) = (each for each in queries_in(documents) if "nrt_controller_waiting_pods" in each)
    series = [
        {"series": f'nrt_{program}_waiting_pods{{job="nrt-operator-{job}", pod="{pod}"}}', "values": str(count)}
        for program, job, counts in (("controller", "controller", controllers), ("extender", "scheduler", extenders))
        for pod, count in enumerate(counts)
    ]
    expected = {"expr": query, "eval_time": "0m", "exp_samples": [{"labels": "{}", "value": total}]}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [expected]}
    (tmp_path / "case.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    check_with_promtool(tmp_path, "test", "rules", "case.yaml")


def test_alerts_and_dashboard_use_only_metrics_that_exist(documents):
    queries = [*queries_in(documents), *(rule["expr"] for rule in rules_in(documents))]
    assert set(re.findall(r"nrt_\w+", " ".join(queries))) - exported() == set()


def test_the_manual_has_every_metric_and_alert(documents):
    names = {name.removesuffix("_bucket") for name in exported()} | {rule["alert"] for rule in rules_in(documents)}
    assert names - set(re.findall(r"\w+", MANUAL.read_text())) == set()


def test_an_alert_can_be_left_out(documents):
    fewer = render(
        {
            "scheduler": {"enabled": True},
            "monitoring": {"alerts": {"enabled": True, "without": ["NrtNodesWithoutObject"]}},
        }
    )
    assert [rule["alert"] for rule in rules_in(documents) if rule not in rules_in(fewer)] == ["NrtNodesWithoutObject"]


@pytest.mark.parametrize(("monitor", "targets"), [("serviceMonitor", ["Service"]), ("podMonitor", [])])
def test_each_monitor_reaches_its_pods(monitor, targets):
    documents = render({"monitoring": {monitor: {"enabled": True, "labels": {"release": "prometheus"}}}})
    monitors, workloads = (
        of_kind(documents, "ServiceMonitor", "PodMonitor"),
        of_kind(documents, "DaemonSet", "Deployment"),
    )
    for component in ("agent", "controller"):
        ours = {"app.kubernetes.io/component": component}.items()
        ((found,), (workload,), services) = (
            [item for item in items if ours <= item["metadata"]["labels"].items()]
            for items in (monitors, workloads, of_kind(documents, *targets))
        )
        selector = found["spec"]["selector"]["matchLabels"]
        assert found["metadata"]["labels"]["release"] == "prometheus"
        assert selector.items() <= workload["spec"]["template"]["metadata"]["labels"].items()
        assert [service["spec"]["selector"] for service in services] == [selector] * len(targets)
        assert all(selector.items() <= service["metadata"]["labels"].items() for service in services)
