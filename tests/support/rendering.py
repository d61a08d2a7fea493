"""`helm template`, which needs no cluster."""

import json
import subprocess

import yaml

from sandbox.cache import programs
from sandbox.chart import CHART

INTEGRATIONS = dict.fromkeys(("dra", "koordinator", "hints", "socketZones", "cacheZones"), True)
EVERYTHING_ON = {
    "image": {"repository": "images.invalid:5000/nrt", "digest": f"sha256:{'a' * 64}", "pullSecrets": ["pull"]},
    "agent": {
        **INTEGRATIONS,
        "kubelet": {"configFile": "/etc/kubelet.json", "configDir": "/etc/kubelet.d", "maskFiles": ["kubeconfig"]},
        "settings": {"logFormat": "json", "excludeList": {"*": ["hugepages-2Mi"]}},
        "seLinuxOptions": {"type": "spc_t"},
        "podLabels": {"team": "infra"},
        "podAnnotations": {"example.com/note": "a: b"},
    },
    "pools": [{"name": "gpu", "label": "example.com/pool", "values": ["gpu"], "agent": {"hints": False}}],
    "controller": {"startupTaint": "example.com/new", "settings": {"staleAfter": "10m", "deleteAfter": 0}},
    "scheduler": {"enabled": True, "scoring": "spread", "settings": {"bindTimeout": "10s"}},
    "reader": {"subjects": [{"kind": "Group", "name": "developers", "apiGroup": "rbac.authorization.k8s.io"}]},
    "rbac": {"ownerReferencesEnforced": True},
    "networkPolicy": {"metricsFrom": [{"podSelector": {}}], "egress": [{"ports": [{"port": 6443}]}]},
    "monitoring": {part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")},
}


def helm(*arguments, values=None):
    command = [programs() / "helm", *arguments, CHART, "--namespace", "nrt", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)


def render(values=None, *flags, release="nrt-operator"):
    result = helm("template", "--kube-version=1.34.3", *flags, release, values=values)
    assert result.returncode == 0, result.stderr
    return [document for document in yaml.safe_load_all(result.stdout) if document]


def of_kind(documents, *kinds):
    return [document for document in documents if document["kind"] in kinds]


def pod_spec(documents, name):
    (workload,) = (w for w in of_kind(documents, "DaemonSet", "Deployment") if w["metadata"]["name"].endswith(name))
    return workload["spec"]["template"]["spec"]
