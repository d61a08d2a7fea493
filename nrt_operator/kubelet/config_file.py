"""The kubelet's config file and its drop-ins, merged as the kubelet merges them."""

from pathlib import Path

from nrt_operator.errors import InputError
from nrt_operator.kubelet.files import kubelet_files
from nrt_operator.model.kubelet_config import DEFAULT_EVICTION_HARD, KubeletConfig
from nrt_operator.model.schema import Json
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.files import read_file
from nrt_operator.text.documents import parse_documents, without_nulls
from nrt_operator.text.printable import quoted

_KIND = "KubeletConfiguration"
_KNOWN_KEYS = frozenset(field.alias for field in KubeletConfig.model_fields.values())


def parse_config(document: Json, source: str) -> KubeletConfig:
    # Go writes an unset string as "".
    return KubeletConfig.parse({key: value for key, value in without_nulls(document).items() if value != ""}, source)


def read_config_files(settings: AgentSettings) -> KubeletConfig:
    merged: Json = {}
    files = kubelet_files(settings.kubelet_files)
    for path in files.config_paths(settings.kubelet_config_path, settings.kubelet_config_dir):
        document = _configuration(path, read_file(path, opener=files.open))
        config = parse_config(document, str(path))  # so that an error names the file that it is in
        if path == settings.kubelet_config_path:
            # The kubelet gives the default thresholds to its main file alone, before any drop-in or flag.
            defaults = DEFAULT_EVICTION_HARD if config.merge_default_eviction_settings else {}
            document = document | {"evictionHard": defaults | config.eviction_hard}
        merged = _merge_patch(merged, document)
    return parse_config(
        {"evictionHard": {}} | merged | {"mergeDefaultEvictionSettings": False}, str(settings.kubelet_config_path)
    )


def _configuration(path: Path, data: bytes) -> Json:
    documents = [item for item in parse_documents(data, str(path)) if isinstance(item, dict)]
    # An empty or foreign file must not pass for a kubelet with every manager off.
    found = [item for item in documents if item.get("kind") == _KIND or ("kind" not in item and _KNOWN_KEYS & {*item})]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{path} holds {len(found)} {_KIND} documents", "keep the one that the kubelet uses")
    holds = f"a {quoted(documents[0]['kind'])}" if documents and "kind" in documents[0] else "no settings"
    raise InputError(f"{path} holds {holds}, not a {_KIND}")


def _merge_patch(base: Json, patch: Json) -> Json:
    """RFC 7386: mappings merge, null removes, all else replaces."""
    merged = base | patch
    for key, value in patch.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge_patch(base[key], value)
    return {key: value for key, value in merged.items() if value is not None}
