import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.cli.main import main
from nrt_operator.errors import InputError
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.duration import parse_duration

CLEAN = "heartbeat: 90s\nfillGaps: false\nexcludeList:\n  n1: [memory]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, environment=None, **flags):
        path = tmp_path / "agent.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return AgentSettings.load({"config": path, "node_name": "n1", **flags}, environment or {})

    return load


def test_flags_win_over_variables_and_variables_over_the_file(load):
    variables = {"NRT_HEARTBEAT": "2s", "NRT_RESYNC": "2s", "NRT_OPERATOR_SERVICE_PORT": "tcp://a:80"}
    settings = load("heartbeat: 1s\nresync: 1s\nhttpPort: 1", variables, heartbeat="3s")
    assert (settings.heartbeat, settings.resync, settings.http_port) == (3, 2, 1)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "# ours\n---\nheartbeat: 1m30s # slow\nresync:\n---\nfill-gaps: 'false'\nexclude_list: {n1: [memory]}\n---\n",
        '{\n\t"heartbeat": "1.5m", "fillGaps": false, "excludeList": {"n1": ["memory"]}}',
    ],
)
def test_a_file_as_people_save_it(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hartbeat: 1s", "unknown key 'hartbeat'; did you mean 'heartbeat'"),
        ("podExclude: [{namePatern: a}]", "unknown key 'namePatern'; did you mean 'namePattern'"),
        ("heartbeat: 60", "heartbeat: 60 is not a duration; write it with a unit"),
        ("httpPort: 70000", "httpPort: should be less than or equal to 65535"),
        ("apiVersion: v1", "apiVersion: should be 'auto', 'v1alpha1' or 'v1alpha2'"),
        ("excludeList: {n1: memory}", "excludeList.n1: must be a list"),
        ("resync: 1s\n---\nresync: 2s", "resync is set twice"),
        ("resync: 1s\nresync: 2s", "line 2: the key 'resync' is given twice"),
        ("excludeList:\n\tn1: []", "line 2, column 1: YAML does not allow a tab"),
        ("resync: 1s\nheartbeat:\xa01s\nhttpPort: 1", "no-break space"),
        ("```yaml\nresync: 1s\n```", "a Markdown fence"),
        ("- resync", "must be a mapping of settings"),
        ("#" * 2**21, "larger than 1 MiB"),
        ("a: " + "[" * 200 + "]" * 200, "nested more than 100 levels"),
    ],
    ids=lambda value: value[:25],
)
def test_a_broken_file_is_named_with_the_cause(load, text, message):
    with pytest.raises(InputError, match=r"agent\.yaml") as caught:
        load(text)
    assert message in str(caught.value)


def test_the_exclude_lists_of_nfd_and_rte(load):
    nfd = load("excludeList:\n  n1: [hugepages-2Mi]\n  n2: [memory]\n  '*': [example.com/a]\n")
    assert nfd.excluded_resources == {"hugepages-2Mi", "example.com/a"}
    rte = load(
        "kubelet: {topologyManagerPolicy: restricted}\nresourceExclude: {n1: [memory]}\n"
        "podExclude:\n- {namespacePattern: kube-system, namePattern: '*'}\n"
    )
    assert rte.excluded_resources == {"memory"}
    assert rte.kubelet_overrides == {"topology_manager_policy": "restricted"}
    assert "podExclude is ignored" in rte.warnings[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--hartbeat=1s"], "unknown argument --hartbeat=1s; did you mean --heartbeat?"),
        (["--node-name=a,b=c"], "--node-name: 'a,b=c' is not a Node's name"),
        (["--config=/no/such\x1b[2J"], "cannot read /no/such\\x1b[2J: No such file"),
    ],
)
def test_a_wrong_flag_is_one_line_and_status_2(capsys, words, message):
    assert main(["snapshot" if "config" in words[0] else "agent", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@given(*[st.integers(0, 999)] * 4)
def test_the_parts_of_a_duration_add_up(hours, minutes, seconds, milliseconds):
    expected = hours * 3600 + minutes * 60 + seconds + milliseconds / 1000
    assert parse_duration(f"{hours}h{minutes}m{seconds}s{milliseconds}ms") == pytest.approx(expected)


@pytest.mark.parametrize("text", ["", "5", "-1s", "1d", "s", "1 s", "infs"])
def test_what_is_no_duration(text):
    with pytest.raises(InputError, match="is not a duration"):
        parse_duration(text)
