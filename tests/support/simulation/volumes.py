"""Local volumes that are made on the node which the scheduler selects."""

from tests.support.simulation.api import Watch, key_of

CLAIMS = "persistentvolumeclaims"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def with_volume(api, manifest):
    """Makes a claim with the pod's name, and gives the pod that uses it."""
    name = key_of(manifest)
    api.put(CLAIMS, {"metadata": {"name": name, "namespace": "default", "annotations": {}}, "spec": {}})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return manifest | {"spec": manifest["spec"] | {"volumes": volumes}}


def claim_of(api, pod):
    return api.all(CLAIMS).get(key_of(pod))


def volume_node(api, pod):
    """The node to which the pod's volume ties it, if it has one by now."""
    return (claim := claim_of(api, pod)) and claim["metadata"]["annotations"].get(SELECTED_NODE)


async def provision(api, lag):
    async for event in Watch(api, CLAIMS, api.version, lambda: lag("provisioner")).events():
        name, node = key_of(event["object"]), volume_node(api, event["object"])
        if node and not claim_of(api, event["object"])["spec"]:
            here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
            spec = {"claimRef": {"namespace": "default", "name": name}}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
            api.put("persistentvolumes", {"metadata": {"name": name}, "spec": spec})
            completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
            api.patch(CLAIMS, name, {"metadata": completed, "spec": {"volumeName": name}})
