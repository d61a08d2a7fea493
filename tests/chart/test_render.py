import re

import pytest
import yaml

from nrt_operator import __version__
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.controller import ControllerSettings
from nrt_operator.settings.extender import ExtenderSettings
from sandbox.chart import CHART
from sandbox.control_plane import CRDS
from tests.support.rendering import EVERYTHING_ON, helm, of_kind, pod_spec, render


def grants(documents, component):
    roles = [role for role in of_kind(documents, "Role", "ClusterRole") if component in role["metadata"]["name"]]
    rules = [rule for role in roles for rule in role["rules"]]
    return {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}


def host_paths(spec):
    return {volume["hostPath"]["path"] for volume in spec["volumes"] if "hostPath" in volume}


@pytest.mark.parametrize("values", [{}, EVERYTHING_ON], ids=["defaults", "everything"])
def test_the_chart_lints_and_renders_the_same_every_time(values):
    lint = helm("lint", "--strict", values=values)
    assert lint.returncode == 0, lint.stdout
    assert render(values) == render(values, "--is-upgrade")


def test_no_template_depends_on_the_cluster_or_on_hooks():
    for template in (CHART / "templates").iterdir():
        # The scheduler's image follows the cluster's version, which GitOps tools pass to Helm.
        assert not re.search(r"\.Capabilities(?!\.KubeVersion)|helm\.sh/hook", template.read_text()), template
        # Only the upgrade that turns the autoscaler off looks, for the marks that the scheduler must still remove.
        lookups = re.findall(r"(?<!-)\blookup\b", template.read_text())
        assert len(lookups) == (2 if template.name == "autoscaler.yaml" else 0), template


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_the_crd_is_that_of_the_crds_folder_and_has_a_switch():
    kind = "CustomResourceDefinition"
    assert of_kind(render({}, "--include-crds"), kind) == [yaml.safe_load(f.read_text()) for f in CRDS.iterdir()]
    assert not of_kind(render({"crds": {"enabled": False}}, "--include-crds"), kind)


def test_options_add_only_the_permissions_that_they_need():
    least = render({"agent": {"kubelet": {"configz": False}}, "controller": {"wakeScheduler": False}})
    most = render(EVERYTHING_ON)
    assert grants(most, "agent") - grants(least, "agent") == {
        ("nodes/configz", "get"),
        ("resourceslices", "list"),
        ("resourceslices", "watch"),
        ("resourceclaims", "get"),
        ("noderesourcetopologies", "delete"),
        ("leases", "delete"),
    }
    extra = grants(most, "controller") - grants(least, "controller")
    assert extra == {("nodes", "patch"), ("pods", "list"), ("pods", "watch")}
    words = {word for component in ("agent", "controller") for grant in grants(most, component) for word in grant}
    assert not words & {"nodes/proxy", "secrets", "*"}


def test_one_pool_is_enough_to_grant_a_permission():
    pools = [{"name": "gpu", "label": "pool", "values": ["gpu"], "agent": {"dra": True}}]
    assert ("resourceclaims", "get") in grants(render({"pools": pools}), "agent")


@pytest.mark.parametrize("component", ["agent", "controller", "scheduler"])
def test_pods_are_locked_down_and_probed(component):
    spec = pod_spec(render(EVERYTHING_ON), component)
    container = spec["containers"][0]
    context = container["securityContext"]
    assert not {"hostNetwork", "hostPID", "hostIPC"} & spec.keys()
    assert "privileged" not in context
    assert context["capabilities"] == {"drop": ["ALL"]}
    assert (context["readOnlyRootFilesystem"], context["allowPrivilegeEscalation"]) == (True, False)
    assert all(mount["readOnly"] for mount in container.get("volumeMounts", ()))
    probed = [container[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "liveness", "readiness")]
    assert probed == ["/healthz", "/healthz", "/readyz"]
    assert container["ports"][0]["containerPort"] == AgentSettings().http_port
    assert container["image"] == f"images.invalid:5000/nrt@sha256:{'a' * 64}"


@pytest.mark.parametrize(
    ("component", "model", "expected"),
    [
        ("agent", AgentSettings, {"dra": True, "cache_zones": True, "excluded_resources": {"hugepages-2Mi"}}),
        ("agent-gpu", AgentSettings, {"koordinator": True, "hints": False, "log_format": "json"}),
        ("controller", ControllerSettings, {"startup_taint": "example.com/new", "stale_after": 600, "delete_after": 0}),
        ("scheduler", ExtenderSettings, {"scoring": "spread", "when_unknown": "refuse", "bind_timeout": 10}),
    ],
)
def test_the_programs_understand_their_flags_and_settings(component, model, expected, tmp_path):
    documents = render(EVERYTHING_ON)
    spec = pod_spec(documents, component)
    name = spec["volumes"][-1]["configMap"]["name"]
    (data,) = (item["data"] for item in of_kind(documents, "ConfigMap") if item["metadata"]["name"] == name)
    (file := tmp_path / "settings.yaml").write_text(data[file.name])
    pairs = (argument.removeprefix("--").partition("=") for argument in spec["containers"][0]["args"][1:])
    flags = {flag.replace("-", "_"): value or "true" for flag, _, value in pairs}
    assert flags.keys() <= set(model.options())
    settings = model.load(flags | {"config": file}, {})
    assert {field: getattr(settings, field) for field in expected} == expected


def test_changed_settings_roll_the_pods():
    before, after = (render({"agent": {"settings": {"resync": period}}}) for period in ("5s", "6s"))
    assert of_kind(before, "DaemonSet")[0]["spec"]["template"] != of_kind(after, "DaemonSet")[0]["spec"]["template"]
    assert of_kind(before, "Deployment") == of_kind(after, "Deployment")


@pytest.mark.parametrize(
    ("kubelet", "expected"),
    [
        ({"configFile": "/var/lib/kubelet/other.yaml"}, {"/var/lib/kubelet"}),
        ({"configFile": "/var/lib/kubelet.yaml"}, {"/var/lib/kubelet", "/var/lib/kubelet.yaml"}),
        ({"dir": "/var/lib/k0s/kubelet/"}, {"/var/lib/k0s/kubelet", "/var/lib/kubelet/device-plugins"}),
        ({"podResourcesOnly": True, "maskFiles": ["kubeconfig"]}, {"/var/lib/kubelet/pod-resources"}),
        (
            {"podResourcesOnly": True, "configFile": "/var/lib/kubelet/config.yaml"},
            {"/var/lib/kubelet/pod-resources", "/var/lib/kubelet/config.yaml"},
        ),
    ],
)
def test_only_the_needed_host_paths_are_mounted(kubelet, expected):
    assert host_paths(pod_spec(render({"agent": {"kubelet": kubelet | {"maskDirs": []}}}), "agent")) == expected


def test_the_kubelets_directory_does_not_pin_other_pods_volumes():
    mounts = pod_spec(render(), "agent")["containers"][1]["volumeMounts"]
    propagation = {mount["mountPath"]: mount.get("mountPropagation") for mount in mounts}
    assert propagation["/var/lib/kubelet"] == "HostToContainer"


def test_a_node_without_the_drop_in_directory_can_start_the_agent():
    volumes = pod_spec(render({"agent": {"kubelet": {"configDir": "/etc/kubelet.d"}}}), "agent")["volumes"]
    assert {"path": "/etc/kubelet.d", "type": "DirectoryOrCreate"} in [volume.get("hostPath") for volume in volumes]


def test_a_pool_narrows_each_alternative_of_the_users_affinity():
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    zones = [{"key": "zone", "operator": "In", "values": [zone]} for zone in "ab"]
    affinity = {"nodeAffinity": {required: {"nodeSelectorTerms": [{"matchExpressions": [zone]} for zone in zones]}}}
    documents = render({"agent": {"affinity": affinity}, "pools": [{"name": "gpu", "label": "p", "values": ["x"]}]})
    for name, operator in (("agent-gpu", "In"), ("agent", "NotIn")):
        terms = pod_spec(documents, name)["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
        pool = {"key": "p", "operator": operator, "values": ["x"]}
        assert terms == [{"matchExpressions": [zone, pool]} for zone in zones]


def test_the_controller_tolerates_the_taint_that_it_lifts():
    assert {"key": "example.com/new", "operator": "Exists"} in pod_spec(render(EVERYTHING_ON), "controller")[
        "tolerations"
    ]


def test_without_the_controller_nothing_of_it_is_left():
    documents = render(EVERYTHING_ON | {"controller": {"enabled": False}})
    assert not [document for document in documents if "controller" in document["metadata"]["name"]]
    assert [group["name"] for group in of_kind(documents, "PrometheusRule")[0]["spec"]["groups"]] == [
        "nrt-operator-agent",
        "nrt-operator-scheduler",
    ]


def test_the_longest_release_name_gives_valid_and_distinct_names():
    documents = render(EVERYTHING_ON, release="r" * 53)
    assert len({(document["kind"], document["metadata"]["name"]) for document in documents}) == len(documents)
    assert max(len(service["metadata"]["name"]) for service in of_kind(documents, "Service")) == 63


def test_the_container_with_the_token_mounts_nothing_of_the_host():
    spec = pod_spec(render(EVERYTHING_ON), "agent")
    of_host = {volume["name"] for volume in spec["volumes"] if "hostPath" in volume}
    agent, server = (
        {mount["name"]: mount["mountPath"] for mount in each["volumeMounts"]} for each in spec["containers"]
    )
    assert (agent.keys() & of_host, server.keys() & of_host) == (set(), of_host)
    assert server["no-token"] == "/var/run/secrets/kubernetes.io/serviceaccount"
    assert "ports" not in spec["containers"][1]


POOL = {"name": "a", "label": "pool", "values": ["a"]}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"scheduler": {"name": "default-scheduler"}}, "name"),
        ({"agnet": {}}, "agnet"),
        ({"agent": {"kubelet": {"directory": "/a"}}}, "directory"),
        ({"agent": {"kubelet": {"dir": "kubelet"}}}, "dir"),
        ({"agent": {"kubelet": {"maskDirs": ["../etc"]}}}, "maskDirs"),
        ({"agent": {"dra": "false"}}, "dra"),
        ({"image": {"repository": "nrt:1.0"}}, "repository"),
        ({"image": {"digest": "abc"}}, "digest"),
        ({"pools": [POOL | {"agent": {"hint": True}}]}, "hint"),
        ({"pools": [POOL, POOL]}, '"a" is taken'),
        ({"pools": [POOL | {"name": "default"}]}, '"default" is taken'),
        ({"agent": {"settings": {"kubelet-dir": "/a"}}}, "set agent.kubelet.dir instead"),
        ({"agent": {"settings": {"dra": True}}}, "set agent.dra instead"),
        ({"controller": {"settings": {"httpPort": 1}}}, "controller.settings.httpPort is set by the chart"),
        ({"monitoring": {"podMonitor": {"enabled": True}, "serviceMonitor": {"enabled": True}}}, "enable one"),
        ({"monitoring": {"alerts": {"enabled": True, "without": ["Nrt"]}}}, 'no alert "Nrt"'),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, words):
    result = helm("template", values=values)
    assert result.returncode
    assert words in result.stderr


def test_the_file_servers_resources_merge_with_their_defaults():
    documents = render({"agent": {"fileServerResources": {"limits": {"cpu": "100m"}}}})
    _, server = pod_spec(documents, "agent")["containers"]
    assert server["resources"] == {
        "requests": {"cpu": "5m", "memory": "24Mi"},
        "limits": {"cpu": "100m", "memory": "64Mi"},
    }
