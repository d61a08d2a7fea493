"""Reads and merges kubeconfig files by kubectl's rules: of several files, the first that sets a thing wins."""

import os
from pathlib import Path

from nrt_operator.errors import NrtError
from nrt_operator.model.schema import Json
from nrt_operator.settings.files import MEBIBYTE, read_file
from nrt_operator.text.documents import parse_documents

FIX = "set --kubeconfig or KUBECONFIG to a working file"
DEFAULT_KUBECONFIG = "~/.kube/config"
_MAX_BYTES = 16 * MEBIBYTE
_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def named_files(kubeconfig: Path | str | None) -> str:
    """The kubeconfig files to read: the flag's, else those in $KUBECONFIG, else none."""
    return str(kubeconfig or os.environ.get("KUBECONFIG", ""))


def existing(files: str) -> list[Path]:
    # Unlike Path's, these never raise.
    paths = map(os.path.expanduser, files.split(os.pathsep))
    return [Path(path).absolute() for path in paths if os.path.exists(path)]  # noqa: PTH110


def merged(files: str) -> Json:
    """The current context, and each section as a mapping by name. Every path in it is absolute."""
    if not (paths := existing(files)):
        raise NrtError(f"cannot use the kubeconfig {files}: there is no such file", FIX)
    config: Json = {"current-context": "", **{section: {} for section in _SECTIONS}}
    for path in paths:
        for document in parse_documents(read_file(path, _MAX_BYTES), str(path))[:1]:
            config["current-context"] = config["current-context"] or document.get("current-context")
            for section, key in _SECTIONS.items():
                for entry in document.get(section) or ():
                    config[section].setdefault(str(entry["name"]), _resolved(entry.get(key) or {}, path.parent))
    return config


def _resolved(entry: Json, folder: Path) -> Json:
    entry = {key: str(folder / value) if key in _PATHS else value for key, value in entry.items() if value}
    if os.sep in (command := entry.get("exec", {}).get("command", "")):  # a bare name is looked up in $PATH
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry
