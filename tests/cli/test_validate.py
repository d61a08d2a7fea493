import json

import pytest

from nrt_operator.cli.main import main

SOUND = """\
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: {name: n1}
zones:
- name: node-0
  type: Node
  resources:
  - {name: cpu, capacity: 8, allocatable: "7", available: 6000m}
"""
INVALID = SOUND.replace("n1", "n2").replace("6000m", "9")


@pytest.fixture
def validate(tmp_path, monkeypatch, capsys):
    def run(text, *flags):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "saved.yaml").write_text(text)
        return main(["validate", "saved.yaml", *flags]), *capsys.readouterr()

    return run


def test_sound(validate):
    assert validate(SOUND) == (0, "", "1 checked: 1 valid, 0 invalid\n")


def test_a_malformed_object_does_not_stop_the_others(validate):
    status, out, err = validate(f"kind: NodeResourceTopology\nmetadata: 5\n---\n{INVALID}---\n{SOUND}")
    assert (status, err) == (1, "3 checked: 1 valid, 2 invalid\n")
    assert "saved.yaml: n2: available-above-allocatable: zone 'node-0', resource 'cpu': available 9 is" in out
    assert "saved.yaml: object 1: malformed: zones is missing" in out


def test_json_includes_a_fight_that_the_controller_recorded(validate):
    flagged = SOUND.replace("name: n1", "name: n1, annotations: {nrt-operator.io/reasons: 'rival-publishers: a and b'}")
    status, out, _ = validate(flagged, "-o", "json")
    faults = [{"rule": "rival-publishers", "message": "a and b"}]
    assert (status, json.loads(out)) == (1, [{"name": "n1", "sound": False, "faults": faults}])


@pytest.mark.parametrize("text", ["", "kind: Pod", "zones: [", "a:\n\tb: 1"])
def test_unreadable(validate, text):
    status, out, err = validate(text)
    assert (status, out) == (2, "")
    assert err.startswith("error: saved.yaml: ")


def test_names_cannot_reach_the_terminal_as_escapes(validate):
    assert "\x1b" not in validate(INVALID.replace("n2", '"\\e[2J"').replace("node-0", '"\\e[31m"'))[1]
