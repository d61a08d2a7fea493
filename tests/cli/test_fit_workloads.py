"""`fit` on the kinds that other projects define."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.scheduling.pod_templates import PodTemplate, pod_templates
from nrt_operator.scheduling.workloads import find_workloads
from sandbox import container, pod
from sandbox.made_up_nodes import made_up_node
from tests.support.commands import fit_on


def template(cpus=1):
    return {"spec": pod("", container(cpus))["spec"]}


def volcano(**tasks):
    listed = [{"name": name, "replicas": count, "template": template(cpus)} for name, (count, cpus) in tasks.items()]
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "train"},
        "spec": {"tasks": listed},
    }


T = template()
SHAPES = {
    "Volcano": (volcano(ps=(1, 1), worker=(4, 1))["spec"], [("ps", 1), ("worker", 4)]),
    "LeaderWorkerSet": (
        {"replicas": 2, "leaderWorkerTemplate": {"size": 4, "leaderTemplate": T, "workerTemplate": T}},
        [("leader", 2), ("worker", 6)],
    ),
    "without a leader": ({"replicas": 2, "leaderWorkerTemplate": {"size": 4, "workerTemplate": T}}, [("worker", 8)]),
    "PyTorchJob": (
        {"pytorchReplicaSpecs": {"Master": {"template": T}, "Worker": {"replicas": 3, "template": T}}},
        [("master", 1), ("worker", 3)],
    ),
    "JobSet": (
        {
            "replicatedJobs": [
                {"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 4, "completions": 3, "template": T}}}
            ]
        },
        [("w", 6)],
    ),
    "RayCluster": (
        {
            "headGroupSpec": {"template": T},
            "workerGroupSpecs": [{"groupName": "gpu", "replicas": 2, "numOfHosts": 2, "template": T}],
        },
        [("head", 1), ("gpu", 4)],
    ),
    "Elasticsearch": ({"nodeSets": [{"name": "hot", "count": 3, "podTemplate": T}]}, [("hot", 3)]),
    "below its minimum": ({"replicas": 1, "minReplicas": 8, "maxReplicas": 10, "template": T}, [("", 8)]),
    "above its maximum": ({"replicas": 12, "minReplicas": 8, "maxReplicas": 10, "template": T}, [("", 10)]),
    "within its bounds": ({"replicas": 9, "minReplicas": 8, "maxReplicas": 10, "template": T}, [("", 9)]),
    "a count in the pod spec": ({"replicas": 2, "predictor": T["spec"] | {"minReplicas": 8}}, [("predictor", 16)]),
    "a pod spec's own sizes": ({"template": {"spec": T["spec"] | {"overhead": {"cpu": "1"}}}}, [("", 1)]),
    "a program's sizes": ({"headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": T}}, [("head", 1)]),
    "Rollout": ({"replicas": 5, "template": T}, [("", 5)]),
}


@pytest.mark.parametrize(("spec", "roles"), SHAPES.values(), ids=SHAPES)
def test_roles_and_replicas_follow_from_the_shape(spec, roles):
    found = list(pod_templates({"spec": spec, "status": {"template": T}}))
    assert all(isinstance(each, PodTemplate) for each in found)
    assert [(each.role, each.replicas or 1) for each in found] == roles


KEYS = st.sampled_from(
    [
        "spec",
        "template",
        "containers",
        "resources",
        "name",
        "replicas",
        "size",
        "cpu",
        "metadata",
        "annotations",
        "workerTemplate",
        "tolerations",
        "ports",
        "volumes",
    ]
)
ANYTHING = st.recursive(
    st.none() | st.integers(-3, 10**6) | st.text(max_size=3) | st.just(T),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(ANYTHING, st.dictionaries(KEYS, ANYTHING, max_size=2))
def test_any_document_gives_workloads_or_an_input_error(spec, extra):
    try:
        found = find_workloads(
            [{"apiVersion": "example.com/v1", "kind": "Thing", "spec": {"a": spec, "b": T["spec"] | extra}}], "file"
        ).workloads
    except InputError as error:
        assert str(error).startswith("file: ")
    else:
        assert all(role.replicas >= 0 and (role.name or role.doubt) for each in found for role in each.roles)


@pytest.mark.parametrize(
    ("job", "status", "words"),
    [
        (volcano(ps=(1, 4), worker=(2, 10)), 0, "all its pods fit together, with room for 1 of 1 ps and 2 of 2 worker"),
        (volcano(ps=(1, 8), worker=(2, 10)), 1, "no way was found to fit its pods together"),
        (volcano(worker=(3, 9)), 1, "its pods do not fit together, with room for 2 of 3 worker"),
        (volcano(worker=(1, 20)), 1, "needs 20 exclusive CPUs in one zone"),
    ],
)
def test_whether_the_roles_fit_together(capsys, tmp_path, job, status, words):
    result = fit_on(capsys, tmp_path, job, [made_up_node()])
    assert (result.status, words in " ".join(result.out.split())) == (status, True)


def test_a_job_beside_a_deployment_is_judged_and_the_rest_is_named(capsys, tmp_path):
    web = {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": T}}
    documents = [web, {"kind": "Service", "metadata": {"name": "web"}}, volcano(worker=(2, 20))]
    result = fit_on(capsys, tmp_path, documents, [made_up_node()], "-o", "json")
    rows = [(row["workload"], row.get("role"), row["admitted"], row.get("fitsTogether")) for row in result.json]
    assert (result.status, rows) == (1, [("deployment/web", None, True, None), ("job/train", "worker", False, False)])
    assert "Skipped, since they have no pod template: service/web." in result.err
    assert "Each workload is judged alone" in result.err


@pytest.mark.parametrize(
    ("replicas", "flags", "hinted"), [(18, (), True), (1, (), False), (18, ("--replicas=2",), False)]
)
def test_a_verdict_for_one_pod_of_many_says_so(capsys, tmp_path, replicas, flags, hinted):
    web = {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": replicas, "template": T}}
    assert ("are for one pod" in fit_on(capsys, tmp_path, web, [made_up_node()], *flags).out) == hinted


@pytest.mark.parametrize(("kind", "key"), [("Deployment", "replicas"), ("Job", "parallelism")])
def test_a_count_in_quotes_is_not_taken_for_one(kind, key):
    body = {"kind": kind, "metadata": {"name": "a"}, "spec": {key: "3", "template": pod("a", container(1))}}
    with pytest.raises(InputError, match=f"{key}: must be a whole number, without quotes"):
        find_workloads([body], "file")
