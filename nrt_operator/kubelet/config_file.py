"""The kubelet's config file and its drop-ins, merged as the kubelet merges them."""

from collections.abc import Iterable
from pathlib import Path

from nrt_operator.errors import InputError
from nrt_operator.kubelet.files import kubelet_files
from nrt_operator.model.kubelet_config import (
    CONFIG_KEYS,
    DEFAULT_EVICTION_HARD,
    ConfigFile,
    KubeletConfig,
    merged_settings,
)
from nrt_operator.model.schema import Json
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.files import read_file
from nrt_operator.text.documents import parse_documents, without_nulls
from nrt_operator.text.printable import quoted

_KIND = "KubeletConfiguration"


def parse_config(document: Json, source: str) -> KubeletConfig:
    # Go writes an unset string as "".
    given = {key: value for key, value in without_nulls(document).items() if key in CONFIG_KEYS and value != ""}
    return KubeletConfig.parse(given, source)


def read_config_files(settings: AgentSettings) -> KubeletConfig:
    return merged_config(load_config_files(settings))


def load_config_files(settings: AgentSettings) -> list[ConfigFile]:
    files, main = kubelet_files(settings.kubelet_files), settings.kubelet_config_path
    return [
        _config_file(path, read_file(path, opener=files.open), is_drop_in=path != main)
        for path in files.config_paths(main, settings.kubelet_config_dir)
    ]


def merged_config(files: Iterable[ConfigFile]) -> KubeletConfig:
    completed = []
    for file in files:
        config = parse_config(file.settings, file.path)  # so that an error names the file that it is in
        # The kubelet gives the default thresholds to its main file alone, before any drop-in or flag.
        defaults = DEFAULT_EVICTION_HARD if config.merge_default_eviction_settings else {}
        thresholds = {} if file.is_drop_in else {"evictionHard": defaults | config.eviction_hard}
        completed.append(file._replace(document=file.document | thresholds))
    merged: Json = {"evictionHard": {}} | merged_settings(completed) | {"mergeDefaultEvictionSettings": False}
    return parse_config(merged, "the kubelet's config files")


def _config_file(path: Path, data: bytes, *, is_drop_in: bool) -> ConfigFile:
    documents = [item for item in parse_documents(data, str(path)) if isinstance(item, dict)]
    # An empty or foreign file must not pass for a kubelet with every manager off.
    found = [item for item in documents if item.get("kind") == _KIND or ("kind" not in item and CONFIG_KEYS & {*item})]
    if len(found) == 1:
        return ConfigFile(str(path), found[0], is_drop_in, is_first_document=found[0] is documents[0])
    if found:
        raise InputError(f"{path} holds {len(found)} {_KIND} documents", "keep the one that the kubelet uses")
    holds = f"a {quoted(documents[0]['kind'])}" if documents and "kind" in documents[0] else "no settings"
    raise InputError(f"{path} holds {holds}, not a {_KIND}")
