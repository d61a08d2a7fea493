"""Finds the cluster and the credentials where kubectl and pods find them."""

import os
from pathlib import Path
from typing import Any

from kubernetes.aio import client, config

from nrt_operator.model.errors import NrtError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


async def load_credentials(kubeconfig: Path | None, context: str | None) -> tuple[Any, str]:
    """A `kubernetes.aio.client.Configuration`, and the namespace of the kubeconfig's context."""
    configuration = client.Configuration()
    named = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    in_pod = not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ
    files = named or "~/.kube/config"
    try:
        if in_pod:
            config.load_incluster_config(configuration)
            return configuration, pod_namespace()
        loader = await config.load_kube_config(files, context, configuration, persist_config=False)
        return configuration, loader.current_context["context"].get("namespace") or "default"
    except Exception as error:  # the loader passes on whatever its parsers and plugins raise
        source = "the pod's service account" if in_pod else f"the kubeconfig {files}"
        cause = " ".join(str(error).split())
        raise NrtError(f"cannot use {source}: {cause}; set --kubeconfig or KUBECONFIG to a working file") from None


def pod_namespace() -> str:
    return _POD_NAMESPACE.read_text().strip() if os.access(_POD_NAMESPACE, os.R_OK) else "default"
