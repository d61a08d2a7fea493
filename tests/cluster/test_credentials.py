import asyncio
import os

import pytest

from nrt_operator.cluster.credentials import context_names, has_credentials, load_credentials
from nrt_operator.errors import NrtError
from tests.support.commands import kubeconfig


def chosen(file=None, context=None):
    configuration, namespace, *_ = asyncio.run(load_credentials(file, context))
    return configuration.host, namespace


@pytest.fixture(autouse=True)
def _nothing_set(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)


def test_of_several_files_the_first_names_the_context(tmp_path, monkeypatch):
    files = [str(tmp_path / "absent"), kubeconfig(tmp_path / "a", "first"), kubeconfig(tmp_path / "b", "second")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    assert chosen() == ("https://first.invalid", "first-space")
    assert chosen(context="second") == ("https://second.invalid", "second-space")
    assert chosen(tmp_path / "b")[0] == "https://second.invalid"
    assert context_names(None) == ["first", "second"]
    with pytest.raises(NrtError, match="no context 'secnd'; did you mean --context second"):
        chosen(context="secnd")


def test_the_home_file_goes_before_a_pods_account(tmp_path, monkeypatch):
    assert not has_credentials(None)
    kubeconfig(tmp_path / ".kube/config", "home")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "pod.invalid")
    assert chosen()[0] == "https://home.invalid"


@pytest.mark.parametrize("text", [None, "", "[]", "a: [", "contexts: []"])
def test_a_useless_file_is_named(tmp_path, text):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(NrtError, match=f"cannot use the kubeconfig {tmp_path}/config: .*; set --kubeconfig"):
        chosen(tmp_path / "config")
