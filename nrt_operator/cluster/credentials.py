"""Finds the cluster and the credentials where kubectl and pods find them."""

import os
from pathlib import Path
from typing import Any

from kubernetes.aio import client, config
from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from nrt_operator.errors import NrtError
from nrt_operator.text.printable import quoted, suggestion

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_DEFAULT_KUBECONFIG = "~/.kube/config"
_MEND = "set --kubeconfig or KUBECONFIG to a working file"


async def load_credentials(kubeconfig: Path | None, context: str | None) -> tuple[Any, str]:
    """A `kubernetes.aio.client.Configuration`, and the namespace of the kubeconfig's context."""
    configuration = client.Configuration()
    named = _named(kubeconfig)
    files = named or _DEFAULT_KUBECONFIG
    in_pod = not (named or context or _any_exists(files)) and "KUBERNETES_SERVICE_HOST" in os.environ
    try:
        if in_pod:
            config.load_incluster_config(configuration)
            return configuration, pod_namespace()
        loader = _loader(files, context)
        await loader.load_and_set(configuration)
        return configuration, loader.current_context["context"].get("namespace") or "default"
    except NrtError:
        raise
    except Exception as error:  # the loader passes on whatever its parsers and plugins raise
        source = "the pod's service account" if in_pod else f"the kubeconfig {files}"
        raise NrtError(f"cannot use {source}: {' '.join(str(error).split())}; {_MEND}") from None


def has_credentials(kubeconfig: Path | str | None) -> bool:
    return bool(_named(kubeconfig)) or _any_exists(_DEFAULT_KUBECONFIG) or "KUBERNETES_SERVICE_HOST" in os.environ


def context_names(kubeconfig: Path | None) -> list[str]:
    return _contexts(_merged(_named(kubeconfig) or _DEFAULT_KUBECONFIG))


def pod_namespace() -> str:
    return _POD_NAMESPACE.read_text().strip() if os.access(_POD_NAMESPACE, os.R_OK) else "default"


def _named(kubeconfig: Path | str | None) -> str:
    return str(kubeconfig or os.environ.get("KUBECONFIG", ""))


def _any_exists(files: str) -> bool:
    # Unlike Path's, these never raise.
    return any(os.path.exists(os.path.expanduser(file)) for file in files.split(os.pathsep))  # noqa: PTH110, PTH111


def _merged(files: str) -> Any:
    if not _any_exists(files):
        raise NrtError(f"cannot use the kubeconfig {files}: there is no such file; {_MEND}")
    return KubeConfigMerger(files)


def _contexts(merged: Any) -> list[str]:
    return [str(context["name"]) for context in merged.config.value["contexts"]]


def _loader(files: str, context: str | None) -> Any:
    merged = _merged(files)
    # Of several files kubectl obeys the first that names a context; the library would obey the last.
    context = context or next(filter(None, (file.get("current-context") for file in merged.config_files.values())), "")
    if (known := _contexts(merged)) and context not in known:
        cause = f"has no context {quoted(context)}" if context else "names no current context"
        hint = suggestion(context, known, "--context {}", f"; choose one, such as --context {min(known)}")
        raise NrtError(f"the kubeconfig {files} {cause}{hint}")
    return KubeConfigLoader(merged.config, active_context=context or None, config_base_path=None)
