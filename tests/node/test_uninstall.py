"""Runs the commands that the docs give for an uninstall."""

import re

from sandbox import TOPOLOGIES, wait_until
from tests.support.node_steps import NAMESPACE, PATIENCE, ROOT, agreed_figures

LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases?labelSelector=nrt-operator.io/lease"


def documented_steps():
    """The first shell block under a heading `Uninstall`, on whichever page that is."""
    for page in sorted((ROOT / "docs").rglob("*.md")):
        if found := re.search(r"^#+ Uninstall\b.*?^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
            return found[1]
    raise AssertionError("no page in docs/ has a heading Uninstall with a ```sh block")


def test_the_documented_steps_leave_nothing_but_the_crd(chart):
    vm, steps = chart.vm, documented_steps()
    agreed_figures(vm)
    assert vm.api.items(LEASES)

    result = vm.run("sh", "-exc", steps, timeout=PATIENCE)

    assert result.returncode == 0, result.stdout + result.stderr
    wait_until(lambda: not chart.pods(), "the chart's pods to end", PATIENCE, 1)
    assert vm.api.items(TOPOLOGIES) == []
    assert vm.api.items(LEASES) == []
    kinds = "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies"
    assert "nrt-operator" not in vm.kubectl("get", kinds, "--namespace", NAMESPACE, "--output=name")
