import copy

import pytest

from nrt_operator.agent.writer_conflict import is_overwritten
from nrt_operator.cluster.topologies import changes, field_managers
from nrt_operator.nrt.topology import is_ours


def entry(name, amount):
    return {"name": name, "capacity": amount, "allocatable": amount, "available": amount}


def written_by(manager, fields):
    return {"manager": manager, "fieldsV1": fields}


AGREED = {
    "metadata": {"name": "n1", "ownerReferences": [{"uid": "u"}], "annotations": {"ours": "1"}},
    "topologyPolicies": ["None"],
    "attributes": [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}],
    "zones": [
        {
            "name": "node-0",
            "type": "Node",
            "costs": [{"name": "node-0", "value": 10}],
            "attributes": [{"name": "publisher", "value": "nrt-operator"}],
            "resources": [entry("cpu", "1000"), entry("memory", "1Gi")],
        }
    ],
}


def edited(edit):
    body = copy.deepcopy(AGREED)
    edit(body, body["zones"][0])
    return body


@pytest.mark.parametrize(
    "edit",
    [
        lambda body, _: body.pop("attributes"),
        lambda body, _: body["metadata"]["annotations"].update(theirs="1"),
        lambda _, zone: zone["resources"].reverse(),
        lambda _, zone: zone["resources"][0].update(available="1k"),
    ],
)
def test_what_a_typed_client_does_in_passing_is_no_overwrite(edit):
    assert not is_overwritten(edited(edit), AGREED, AGREED)


@pytest.mark.parametrize(
    "edit",
    [
        lambda body, _: body["attributes"].pop(),
        lambda body, _: body.update(topologyPolicies=[]),
        lambda body, _: body["metadata"].pop("ownerReferences"),
        lambda body, _: body["metadata"]["annotations"].update(ours="2"),
        lambda _, zone: zone.pop("costs"),
        lambda _, zone: zone["resources"].pop(),
        lambda _, zone: zone["resources"].append(entry("example.com/guest", "1")),
        lambda _, zone: zone["resources"][0].update(available="3"),
    ],
)
def test_any_other_change_is_one_unless_the_draft_has_taken_it_over(edit):
    live = edited(edit)
    assert is_overwritten(live, AGREED, AGREED)
    assert not is_overwritten(live, AGREED, live)


def test_an_unreadable_object_is_overwritten():
    assert is_overwritten(edited(lambda _, zone: zone["resources"][0].update(available="lots")), AGREED, AGREED)


def test_only_the_agents_own_annotations_go_when_no_longer_wanted():
    live = copy.deepcopy(AGREED)
    live["metadata"]["annotations"] |= {"former": "1", "theirs": "1"}
    live["metadata"]["managedFields"] = [
        written_by("nrt-operator", {"f:metadata": {"f:annotations": {".": {}, "f:ours": {}, "f:former": {}}}}),
        written_by("kubectl", {"f:metadata": {"f:annotations": {"f:theirs": {}}}}),
    ]
    assert changes(live, AGREED) == {"metadata": {"annotations": {"former": None}}}


def test_signed_zones_stay_ours_until_they_are_replaced():
    live = edited(lambda body, _: body["metadata"].update(managedFields=[written_by("other", {"f:zones": {}})]))
    assert is_ours(live)
    del live["zones"][0]["attributes"]
    assert not is_ours(live)


def test_a_write_claims_the_zones_and_leaves_others_the_rest():
    new, old = ({"apiVersion": f"topology.node.k8s.io/{version}"} for version in ("v1alpha2", "v1alpha1"))
    labels = {"f:metadata": {"f:labels": {"f:team": {}}}}
    others = [written_by("guest", {"f:zones": {}}) | old, written_by("kubectl", labels) | old]
    kubectl, agent = field_managers({"metadata": {"managedFields": others}}, AGREED | new)
    assert kubectl == written_by("kubectl", labels) | new
    assert written_by("nrt-operator", {"f:zones": {}}).items() <= agent.items()
    assert field_managers({"metadata": {"managedFields": [kubectl, agent]}}, AGREED | new) == [kubectl, agent]
