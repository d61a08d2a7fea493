import pytest

from nrt_operator.errors import InputError
from nrt_operator.kubelet.config_file import read_config_files
from nrt_operator.kubelet.configz import configz_url
from nrt_operator.model.node import Node
from nrt_operator.settings.agent import AgentSettings

CLEAN = """\
kind: KubeletConfiguration
cpuManagerPolicy: static
reservedSystemCPUs: "0"
systemReserved: {cpu: "1", memory: 1Gi}
cpuManagerPolicyOptions: {full-pcpus-only: "true"}
"""


@pytest.fixture
def read(tmp_path):
    def read(main, **drop_ins):
        (tmp_path / "config.yaml").write_bytes(main if isinstance(main, bytes) else main.encode())
        (tmp_path / "config.yaml.d").mkdir(exist_ok=True)
        for name, text in drop_ins.items():
            (tmp_path / "config.yaml.d" / name.replace("_", ".")).write_text(text)
        return read_config_files(AgentSettings(kubelet_dir=tmp_path))

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        f"kind: InitConfiguration\n---\n# the kubelet\n{CLEAN}topologyManagerPolicy: ''\nreservedMemory:\n",
        CLEAN.replace('"0"', "0").replace('"1"', "1000m").replace("1Gi", "1024Mi"),
    ],
)
def test_a_file_as_people_save_it(read, saved):
    assert read(saved) == read(CLEAN)
    assert read(saved).whole_cores_only


def test_drop_ins_merge_in_the_order_of_their_names(read):
    config = read(
        CLEAN,
        b_conf="topologyManagerPolicy: restricted\nsystemReserved: {cpu: 2}",
        a_conf="topologyManagerPolicy: best-effort\ntopologyManagerScope: pod",
        c_bak="topologyManagerPolicy: none",
    )
    assert (config.topology_manager_policy, config.topology_manager_scope) == ("restricted", "pod")
    assert config.system_reserved == {"cpu": 2, "memory": 2**30}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        ("kind: Config", "holds a 'Config', not a KubeletConfiguration"),
        (f"{CLEAN}---\n{CLEAN}", "holds 2 KubeletConfiguration documents"),
        ("cpuManagerPolicy: Static", "cpuManagerPolicy: should be 'none' or 'static'"),
        ("evictionHard: {memory.available: 1GB}", "1Gi .binary. or 1G .decimal."),
    ],
)
def test_a_file_that_says_nothing_sure_is_refused(read, text, message):
    with pytest.raises(InputError, match=f"config.yaml.*{message}"):
        read(text)


@pytest.mark.parametrize(("address", "host"), [("fd00::7", "[fd00::7]"), ("192.0.2.7", "192.0.2.7")])
def test_configz_is_asked_at_the_internal_address(address, host):
    addresses = [("Hostname", "n1"), ("ExternalIP", "192.0.2.1"), ("InternalIP", address)]
    node = Node(name="n1", kubelet_port=10250, addresses=[{"type": kind, "address": at} for kind, at in addresses])
    assert configz_url(node) == f"https://{host}:10250/configz"


MIB = 2**20
OTHER_SIGNAL = "evictionHard: {nodefs.available: 5%}\n"


@pytest.mark.parametrize(
    ("main", "drop_in", "threshold"),
    [
        ("", "", 100 * MIB),
        ("", OTHER_SIGNAL, 100 * MIB),
        (OTHER_SIGNAL, "", 0),
        (OTHER_SIGNAL + "mergeDefaultEvictionSettings: true", "", 100 * MIB),
        (OTHER_SIGNAL, "mergeDefaultEvictionSettings: true", 0),
        ("evictionHard: {memory.available: 5%}", "", 13_743_895_552),
    ],
)
def test_the_eviction_threshold_is_the_kubelets_to_the_byte(read, main, drop_in, threshold):
    config = read(CLEAN + main, a_conf=f"kind: KubeletConfiguration\n{drop_in}")
    assert config.reserved_memory_bytes(256 * 2**30) == 1024 * MIB + threshold
