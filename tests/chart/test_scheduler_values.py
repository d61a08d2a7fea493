"""What the chart gives kube-scheduler and the extender."""

import itertools
import random
import subprocess

import pytest
import yaml

from nrt_operator.settings.extender import ExtenderSettings
from sandbox.cache import programs
from sandbox.extender import scheduler_config
from tests.support.rendering import helm, of_kind, pod_spec, render

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DIGEST = f"sha256:{'b' * 64}"
OFFICIAL = "registry.k8s.io/kube-scheduler"
LINUX = "kubernetes.io/os=linux"


def rendered(*flags, others=None, **values):
    return render({"scheduler": {"enabled": True, **values}, **(others or {})}, *flags)


def config_in(documents):
    (data,) = (item["data"] for item in of_kind(documents, "ConfigMap") if "config.yaml" in item["data"])
    return yaml.safe_load(data["config.yaml"])


def weights_in(config):
    return [(each["name"], each.get("weight")) for each in config["profiles"][0]["plugins"]["multiPoint"]["enabled"]]


def extender_settings(documents):
    pairs = (
        word.removeprefix("--").split("=", 1) for word in pod_spec(documents, "scheduler")["containers"][0]["args"][1:]
    )
    return ExtenderSettings.load({flag.replace("-", "_"): value for flag, value in pairs}, {})


def affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def test_the_sandbox_configures_its_scheduler_as_the_chart_does():
    config = config_in(rendered())
    assert {key: config[key] for key in scheduler_config(8888)} == scheduler_config(8888)


@pytest.mark.parametrize("weight", [1, 5, 100])
def test_the_plugins_weights_grow_with_the_extenders(weight):
    config = config_in(rendered(weight=weight))
    factors = {
        "TaintToleration": 600_000,
        "NodeAffinity": 400_000,
        "InterPodAffinity": 400_000,
        "PodTopologySpread": 1000,
    }
    assert weights_in(config) == [(name, factor * weight) for name, factor in factors.items()]
    assert all(type(each) is int and each < 2**31 for _, each in weights_in(config))
    assert (config["extenders"][0]["weight"], config["percentageOfNodesToScore"]) == (weight, 100)


@pytest.mark.parametrize(("version", "weight"), [("1.34", None), ("1.35", 2_000_000)])
def test_a_pods_order_of_dra_devices_is_one_of_its_own_preferences(version, weight):
    assert dict(weights_in(config_in(rendered("--kube-version", version)))).get("DynamicResources") == weight


def test_the_extender_follows_the_lease_of_its_kube_scheduler():
    documents = rendered(name="other")
    election = config_in(documents)["leaderElection"]
    assert (election["resourceNamespace"], election["resourceName"]) == ("nrt", "other")
    assert extender_settings(documents).leader_lease == "nrt/other"


def test_a_hung_extender_costs_its_kube_scheduler_the_lease_twice_within_30_seconds():
    documents = rendered()
    extender, scheduler = pod_spec(documents, "scheduler")["containers"]
    probes = scheduler["livenessProbe"], scheduler["startupProbe"]
    assert all(each["httpGet"] == {"path": "/leadz", "port": extender["ports"][0]["containerPort"]} for each in probes)
    to_notice = sum(each["periodSeconds"] * each["failureThreshold"] + each["timeoutSeconds"] for each in probes)
    to_acquire = 2.2 * int(config_in(documents)["leaderElection"]["retryPeriod"].removesuffix("s"))
    to_stop, to_follow = 1, 1
    assert to_notice + 2 * (to_stop + to_acquire) + to_follow < 30


@pytest.mark.parametrize(
    ("version", "tag"),
    [
        ("1.34", "v1.34.0"),
        ("v1.34", "v1.34.0"),
        ("1.34.1", "v1.34.1"),
        ("v1.34.1-gke.100", "v1.34.1"),
        ("v1.30.4+k3s1", "v1.30.4"),
        ("v1.31.0-eks-a737599", "v1.31.0"),
        ("v1.35.0-rc.1", "v1.35.0-rc.1"),
        ("v1.35.0-alpha.2.41+0a1b2c", "v1.35.0-alpha.2"),
    ],
)
def test_kube_scheduler_has_the_clusters_version(version, tag):
    documents = rendered(f"--kube-version={version}")
    assert pod_spec(documents, "scheduler")["containers"][1]["image"] == f"{OFFICIAL}:{tag}"
    assert extender_settings(documents).scheduler_version == tag


@pytest.mark.parametrize(
    ("image", "name", "version"),
    [
        ({"tag": "1.33"}, f"{OFFICIAL}:v1.33.0", "v1.33.0"),
        ({"digest": DIGEST}, f"{OFFICIAL}@{DIGEST}", None),
        ({"digest": DIGEST, "tag": "v1.33.2"}, f"{OFFICIAL}@{DIGEST}", "v1.33.2"),
        ({"repository": "a.invalid/s", "tag": "1.33.2"}, "a.invalid/s:1.33.2", "v1.33.2"),
        ({"repository": "a.invalid/s", "tag": "stable"}, "a.invalid/s:stable", None),
    ],
)
def test_the_extender_is_told_a_version_only_if_it_is_known(image, name, version):
    documents = rendered(image=image)
    assert pod_spec(documents, "scheduler")["containers"][1]["image"] == name
    assert extender_settings(documents).scheduler_version == version


BY_NAME = {"matchFields": [expression("metadata.name", "In", "n1")]}
GPU = {"name": "gpu", "label": "pool", "values": ["a", "b"]}


@pytest.mark.parametrize(
    ("others", "given", "expected"),
    [
        ({}, "auto", LINUX),
        ({}, "all", None),
        ({}, ["a in (b,c)", "!d"], "a in (b,c);!d"),
        ({"agent": {"enabled": False}}, "auto", None),
        ({"agent": {"nodeSelector": None}}, "auto", None),
        (
            {"agent": {"enabled": False}, "pools": [GPU | {"agent": {"enabled": True}}]},
            "auto",
            f"{LINUX},pool in (a,b)",
        ),
        ({"pools": [GPU | {"agent": {"enabled": False}}]}, "auto", f"{LINUX},pool notin (a,b)"),
        ({"agent": {"affinity": affinity(BY_NAME)}}, "auto", LINUX),
        ({"agent": {"affinity": affinity({"matchExpressions": [expression("a", "Gt", "-1")]})}}, "auto", LINUX),
        (
            {
                "agent": {
                    "nodeSelector": None,
                    "affinity": affinity({"matchExpressions": [expression("a", "Exists")]}, BY_NAME),
                }
            },
            "auto",
            None,
        ),
    ],
)
def test_which_nodes_must_have_an_object(others, given, expected):
    assert extender_settings(rendered(others=others, numaNodes=given)).numa_nodes == expected


def runs_on(spec, labels):
    def holds(each):
        value, values = labels.get(each["key"]), each.get("values")
        return {
            "In": lambda: value in values,
            "NotIn": lambda: value not in values,
            "Exists": lambda: value is not None,
            "DoesNotExist": lambda: value is None,
            "Gt": lambda: bool(value) and int(value) > int(values[0]),
            "Lt": lambda: bool(value) and int(value) < int(values[0]),
        }[each["operator"]]()

    terms = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED, {}).get("nodeSelectorTerms")
    allowed = not terms or any(term and all(map(holds, term["matchExpressions"])) for term in terms)
    return allowed and spec["nodeSelector"].items() <= labels.items()


@pytest.mark.parametrize("seed", range(12))
def test_the_numa_nodes_are_those_on_which_a_daemon_set_runs(seed):
    chance, keys, values = random.Random(seed), "abc", ["", "1", "2"]

    def some_expression():
        operator = chance.choice(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        operands = {"In": chance.sample(values, 2), "NotIn": chance.sample(values, 1), "Gt": ["1"], "Lt": ["2"]}
        return expression(chance.choice(keys), operator, *operands.get(operator, ()))

    def some_agent(enabled):
        terms = [{"matchExpressions": [some_expression() for _ in range(chance.randint(1, 2))]} for _ in range(2)]
        selector = {key: chance.choice(values) for key in chance.sample(keys, chance.randint(0, 1))}
        return {"enabled": enabled, "nodeSelector": selector, "affinity": chance.choice([{}, affinity(*terms, {})])}

    pools = [
        {"name": key, "label": key, "values": [chance.choice(values)], "agent": some_agent(chance.random() < 0.6)}
        for key in chance.sample(keys, chance.randint(0, 2))
    ]
    documents = rendered(others={"agent": some_agent(True), "pools": pools})
    specs = [each["spec"]["template"]["spec"] for each in of_kind(documents, "DaemonSet")]
    selectors = extender_settings(documents).numa_node_selectors
    for system, *chosen in itertools.product(["linux", "windows"], *[[None, *values]] * len(keys)):
        labels = {key: value for key, value in zip(keys, chosen, strict=True) if value is not None}
        labels["kubernetes.io/os"] = system
        assert any(each.matches(labels) for each in selectors) == any(runs_on(spec, labels) for spec in specs), labels


MORE = {
    "clientConnection": {"qps": 200, "burst": 400},
    "leaderElection": {"leaderElect": True, "retryPeriod": "2s"},
    "enableProfiling": False,
    "extenders": [{"urlPrefix": "http://other.invalid", "filterVerb": "filter"}],
    "profiles": [
        {
            "pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1_200_000}}],
            "plugins": {
                "multiPoint": {
                    "enabled": [{"name": "NodeAffinity", "weight": 7}],
                    "disabled": [{"name": "InterPodAffinity"}],
                }
            },
        }
    ],
}


def test_more_configuration_is_merged_with_ours():
    plain, documents = config_in(rendered()), rendered(config=MORE, extraArgs=["--v=4"])
    config = config_in(documents)
    assert (config["clientConnection"], config["enableProfiling"]) == (MORE["clientConnection"], False)
    assert config["leaderElection"] == plain["leaderElection"] | {"retryPeriod": "2s"}
    assert config["extenders"] == MORE["extenders"] + plain["extenders"]
    assert config["profiles"][0]["pluginConfig"] == MORE["profiles"][0]["pluginConfig"]
    assert weights_in(config) == [("TaintToleration", 3_000_000), ("PodTopologySpread", 5000), ("NodeAffinity", 7)]
    assert pod_spec(documents, "scheduler")["containers"][1]["args"][-1] == "--v=4"


@pytest.mark.parametrize("values", [{"weight": 100}, {"config": MORE}], ids=["ours", "merged"])
def test_kube_scheduler_accepts_the_configuration(values, tmp_path):
    config = config_in(rendered(**values))
    (tmp_path / "in.yaml").write_text(yaml.safe_dump(config))
    flags = "--config=in.yaml", "--write-config-to=out.yaml", "--secure-port=0", "--master=http://127.0.0.1:1"
    command = ["unshare", "--map-root-user", "--net", programs() / "kube-scheduler", *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert set(weights_in(config)) <= set(weights_in(yaml.safe_load((tmp_path / "out.yaml").read_text())))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"weight": 101}, "weight"),
        ({"image": {"digest": "abc"}}, "digest"),
        ({"numaNodes": "a=b"}, "numaNodes"),
        ({"numaNodes": ["a=b;c"]}, "numaNodes"),
        ({"settings": {"numaNodes": "a"}}, "set scheduler.numaNodes instead"),
        ({"settings": {"leaderLease": "a/b"}}, "leaderLease is set by the chart"),
        ({"config": {"percentageOfNodesToScore": 0}}, "scheduler.config.percentageOfNodesToScore must be 100"),
        ({"config": {"profiles": [{"percentageOfNodesToScore": 5}]}}, "profiles[0].percentageOfNodesToScore must be"),
        ({"config": {"profiles": [{"schedulerName": "other"}]}}, "scheduler.name names the profile"),
        ({"config": {"profiles": [{}, {}]}}, "keep one"),
        ({"config": {"profiles": {"pluginConfig": []}}}, "profiles"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "leaderElect must be true"),
        ({"config": {"leaderElection": {"resourceName": "other"}}}, "the extender follows the Lease"),
        ({"config": {"clientConnection": {"kubeconfig": "/a"}}}, "its own account"),
        ({"config": {"extenders": [{"urlPrefix": "http://a.invalid", "bindVerb": "b"}]}}, "one extender that binds"),
        ({"config": {"extenders": [{"urlPrefix": "http://127.0.0.1:8888"}]}}, "the chart's own extender"),
        ({"extraArgs": ["--config=/a"]}, "set scheduler.config instead"),
        ({"extraArgs": ["--leader_elect=false"]}, "the Lease that the extender follows"),
        ({"extraArgs": ["--secure-port=0"]}, "readiness probe"),
        ({"extraArgs": ["--v 4"]}, "extraArgs"),
    ],
)
def test_a_value_that_would_break_the_scheduler_is_refused(values, words):
    result = helm("template", values={"scheduler": {"enabled": True, **values}})
    assert result.returncode
    assert words in result.stderr
