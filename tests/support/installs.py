"""Names and objects for tests that install the chart."""

CRD = "noderesourcetopologies.topology.node.k8s.io"
AGENT, CONTROLLER = "daemonsets/nrt-operator-agent", "deployments/nrt-operator-controller"


def topology(name, available="1"):
    resources = [{"name": "cpu", "capacity": "8", "allocatable": "8", "available": available}]
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "zones": [{"name": "node-0", "type": "Node", "resources": resources}],
    }


def owners(found):
    return [(owner["kind"], owner["name"]) for owner in found["metadata"].get("ownerReferences", ())]
