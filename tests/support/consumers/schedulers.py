"""Each scheduler, set up as the docs say. Start one after the nodes have their objects."""

import json

from sandbox import NODES, PODS, container, create_pod, delete_pods, pod
from sandbox.extender import SCHEDULER, NumaScheduler
from tests.support.consumers.programs import documented, supplied


class Scheduler:
    name = "default-scheduler"

    def __init__(self, cluster):
        self.cluster = cluster
        self.process = self.launch()
        too_large = self.submit(pod("canary", container(10_000)))
        self.process.wait_until(lambda: refusal(cluster.api.get(f"{PODS}/canary")), "try a pod", 90)
        delete_pods(cluster, too_large)

    def launch(self):
        return self.cluster.start_scheduler()

    def submit(self, manifest):
        return create_pod(self.cluster, manifest | {"spec": manifest["spec"] | {"schedulerName": self.name}})


def refusal(found):
    """Why the scheduler has not placed this pod, if it has tried."""
    conditions = found["status"].get("conditions", ())
    return next((c["message"] for c in conditions if (c["type"], c["status"]) == ("PodScheduled", "False")), None)


class Ours(Scheduler):
    name = SCHEDULER

    def launch(self):
        return NumaScheduler(self.cluster).scheduler


class Plugin(Scheduler):
    """kubernetes-sigs/scheduler-plugins, with its cache on."""

    def config(self):
        return documented("KubeSchedulerConfiguration", "NodeResourceTopologyMatch")

    def launch(self):
        config = self.config()
        self.name = config["profiles"][0]["schedulerName"]
        return self.cluster.start_scheduler(config, "--v=4", program=supplied("kube-scheduler-plugins")[0])


class PluginWithoutCache(Plugin):
    def config(self):
        config = super().config()
        del config["profiles"][0]["pluginConfig"]
        return config


class Koordinator(Scheduler):
    name = "koord-scheduler"

    def launch(self):
        program, *crds = supplied(
            "koord-scheduler",
            "scheduling.koordinator.sh_reservations.yaml",
            "scheduling.koordinator.sh_devices.yaml",
            "scheduling.koordinator.sh_clusternetworktopologies.yaml",
        )
        self.cluster.install_crds(*crds)
        labels = {"node.koordinator.sh/numa-topology-policy": "SingleNUMANode"}
        for name in self.cluster.nodes:
            self.cluster.api.patch(f"{NODES}/{name}", {"metadata": {"labels": labels}})
        numa = {"name": "NodeNUMAResource"}
        plugins = {point: {"enabled": [numa]} for point in ("preFilter", "filter", "score", "reserve")}
        plugins["preBind"] = {"enabled": [numa, {"name": "DefaultPreBind"}]}
        profile = {"schedulerName": self.name, "plugins": plugins}
        return self.cluster.start_scheduler({"profiles": [profile]}, program=program)


class Kai(Scheduler):
    """KAI's scheduler, binder and exporter. This class does the work of its operator and its pod grouper."""

    name = "kai-scheduler"

    def arguments(self):
        return documented("SchedulingShard")["spec"]["plugins"]["numa"]["arguments"]

    def launch(self):
        scheduler, binder, exporter, *crds = supplied(
            "kai-scheduler",
            "kai-binder",
            "kai-numa-placement-exporter",
            "kai.scheduler_topologies.yaml",
            *(f"scheduling.run.ai_{plural}.yaml" for plural in ("queues", "podgroups", "bindrequests")),
        )
        cluster = self.cluster
        cluster.install_crds(*crds)
        unlimited = {name: {"quota": -1, "limit": -1, "overQuotaWeight": 1} for name in ("cpu", "memory", "gpu")}
        for name, parent in (("parent", {}), ("team", {"parentQueue": "parent"})):
            self._create("v2", "queues", "Queue", name, {"resources": unlimited, **parent})
        for node in cluster.nodes.values():
            node.spawn(exporter, f"--node-name={node.name}")
        cluster.spawn(binder, "--metrics-bind-address=0", "--health-probe-bind-address=0")
        plugins = [{"name": name} for name in ("predicates", "proportion", "priority", "nodeavailability")]
        plugins.append({"name": "nodeplacement", "arguments": {"cpu": "binpack", "gpu": "binpack"}})
        plugins.append({"name": "numa", "arguments": self.arguments()})
        config = cluster.folder / "kai.json"
        config.write_text(json.dumps({"actions": "allocate", "tiers": [{"plugins": plugins}]}))
        ports = f"--listen-address=127.0.0.1:{cluster.free_port()}", f"--plugin-server-port={cluster.free_port()}"
        return cluster.spawn(scheduler, f"--scheduler-conf={config}", *ports)

    def submit(self, manifest):
        name = manifest["metadata"]["name"]
        self._create("v2alpha2", "namespaces/default/podgroups", "PodGroup", name, {"minMember": 1, "queue": "team"})
        return super().submit(manifest | {"metadata": {"name": name, "annotations": {"pod-group-name": name}}})

    def _create(self, version, collection, kind, name, spec):
        body = {"apiVersion": f"scheduling.run.ai/{version}", "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.cluster.api.create(f"/apis/{body['apiVersion']}/{collection}", body)


class KaiByDefault(Kai):
    """Ignores `available`, and counts from its own exporter's records."""

    def arguments(self):
        return {}
