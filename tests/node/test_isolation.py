"""The container that has the API token and an open port cannot read the node's secrets, whatever the host does."""

from pathlib import PurePosixPath

from sandbox import wait_until
from tests.support.node_steps import PATIENCE, restarts

KUBELET = "/var/lib/kubelet"
# Looks wherever a volume could be mounted, also through the other processes that the container can see.
SEARCH = r"""
for root in /proc/[0-9]*/root; do
  cd "$root" || continue
  find . \( -path ./proc -o -path ./sys -o -path ./usr -o -path ./opt \) -prune -o -type f -size +0 -readable \
    \( -name kubelet.key -o -name config.json -o -name token \) -print
done 2>/dev/null || true
"""


def readable_secrets(chart):
    """Without the container's own token, which shows that the search works."""
    found = set(chart.in_agent("sh", "-c", SEARCH).split())
    own = {path for path in found if PurePosixPath(path).is_relative_to("run/secrets/kubernetes.io")}
    assert own
    return found - own


def write_pull_secret(vm):
    """OpenShift keeps the cluster's pull secret here. The rename would shed a mount over the file."""
    vm.ssh(f"""cd {KUBELET}; echo '{{"auths": {{}}}}' >config.json.new; mv config.json.new config.json""")


def test_the_agent_reads_no_secret_even_after_the_host_replaces_them(chart):
    vm, agent = chart.vm, chart.agent()
    key = f"{KUBELET}/pki/kubelet.key"
    old_key = vm.ssh(f"sha256sum {key}")
    write_pull_secret(vm)
    before = readable_secrets(chart)

    vm.ssh(f"systemctl stop kubelet; rm -r {KUBELET}/pki; systemctl start kubelet")
    wait_until(lambda: vm.ssh(f"sha256sum {key} || true") not in ("", old_key), "a new key", PATIENCE, 1)
    write_pull_secret(vm)
    chart.wait_for_kubelet()
    after = readable_secrets(chart)

    assert {"before": before, "after": after} == {"before": set(), "after": set()}
    # A new container would get new mounts, and so prove nothing.
    assert (chart.agent()["metadata"]["uid"], restarts(chart.agent())) == (agent["metadata"]["uid"], restarts(agent))
