import pytest

from nrt_operator.errors import InputError
from nrt_operator.settings.controller import ControllerSettings


def test_defaults_and_variables():
    settings = ControllerSettings.load({}, {"NRT_STARTUP_TAINT": "example.com/new"})
    assert (settings.stale_after, settings.delete_after, settings.orphan_after) == (300, 3600, 30)
    assert settings.startup_taint == "example.com/new"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"stale_after": "2h"}, r"--delete-after \(3600s\) is shorter than --stale-after \(7200s\)"),
        ({"stale_after": "0"}, "--stale-after: should be greater"),
        ({"orphan_after": "30"}, "--orphan-after: '30' is not a duration"),
        ({"startup_taint": "new=true:NoSchedule"}, "--startup-taint: .* without value or effect"),
        ({"startup_taint": "node.kubernetes.io/not-ready"}, "Kubernetes itself sets and lifts"),
    ],
)
def test_a_wrong_setting_is_named(flags, words):
    with pytest.raises(InputError, match=words):
        ControllerSettings.load(flags, {})
