"""Finds the cluster and the credentials where kubectl and pods find them."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from nrt_operator.cluster.kubeconfig import DEFAULT_KUBECONFIG, FIX, existing, merged, named_files
from nrt_operator.cluster.login_plugin import log_in
from nrt_operator.errors import InputError, NrtError
from nrt_operator.model.schema import Json
from nrt_operator.text.printable import quoted, suggestion

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Impersonation(NamedTuple):
    """The user to act as, from `--as` or from the kubeconfig."""

    user: str | None = None
    groups: tuple[str, ...] = ()
    uid: str | None = None
    extra: tuple[tuple[str, str], ...] = ()

    def over(self, entry: Json) -> "Impersonation":
        """A copy in which a kubeconfig's user entry fills in what the flags leave open."""
        extra = tuple((key, value) for key, values in entry.get("as-user-extra", {}).items() for value in values)
        groups = self.groups or tuple(entry.get("as-groups", ()))
        return Impersonation(self.user or entry.get("as"), groups, self.uid or entry.get("as-uid"), extra)

    def headers(self) -> Iterator[tuple[str, str]]:
        yield from (
            (name, value) for name, value in (("Impersonate-User", self.user), ("Impersonate-Uid", self.uid)) if value
        )
        yield from (("Impersonate-Group", group) for group in self.groups)
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", value) for key, value in self.extra)


NO_IMPERSONATION = Impersonation()


class Credentials(NamedTuple):
    configuration: Any
    """A `kubernetes.aio.client.Configuration`."""
    namespace: str
    impersonation: Impersonation
    context: str | None = None
    expires: float = math.inf
    """When the login plugin must run again, in Unix time."""


async def load_credentials(
    kubeconfig: Path | None, context: str | None, impersonation: Impersonation = NO_IMPERSONATION
) -> Credentials:
    """Loads the credentials from the kubeconfig if there is one, else from the pod's service account."""
    from kubernetes.aio import client, config  # slow to import, and not needed where kubectl carries the requests

    configuration, files = client.Configuration(), named_files(kubeconfig) or DEFAULT_KUBECONFIG
    in_pod = not (context or has_kubeconfig(kubeconfig)) and "KUBERNETES_SERVICE_HOST" in os.environ
    try:
        if in_pod:
            config.load_incluster_config(configuration)
            return Credentials(configuration, pod_namespace(), impersonation)
        context, chosen, cluster, user = _context(files, context)
        _refuse_auth_provider(files, user)
        user, expires = await log_in(user, cluster)
        only = {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": cluster}],
            "users": [{"name": "only", "user": user}],
        }
        await config.load_kube_config_from_dict(only, client_configuration=configuration)
    except InputError as error:
        raise NrtError(f"cannot use the kubeconfig {error}", FIX) from None
    except NrtError:
        raise
    except Exception as error:  # the loader passes on whatever its parsers and plugins raise
        source = "the pod's service account" if in_pod else f"the kubeconfig {files}"
        raise NrtError(f"cannot use {source}: {' '.join(str(error).split())}", FIX) from None
    return Credentials(configuration, chosen.get("namespace") or "default", impersonation.over(user), context, expires)


def has_kubeconfig(kubeconfig: Path | str | None) -> bool:
    return bool(named_files(kubeconfig) or existing(DEFAULT_KUBECONFIG))


def has_credentials(kubeconfig: Path | str | None) -> bool:
    return has_kubeconfig(kubeconfig) or "KUBERNETES_SERVICE_HOST" in os.environ


def context_names(kubeconfig: Path | None) -> list[str]:
    return list(merged(named_files(kubeconfig) or DEFAULT_KUBECONFIG)["contexts"])


def pod_namespace() -> str:
    return _POD_NAMESPACE.read_text().strip() if os.access(_POD_NAMESPACE, os.R_OK) else "default"


def _context(files: str, name: str | None) -> tuple[str, Json, Json, Json]:
    """The context's name and entry, with its cluster and its user."""
    config = merged(files)
    name, known = name or config["current-context"] or "", config["contexts"]
    if not known:
        raise NrtError(f"cannot use the kubeconfig {files}: it has no contexts", FIX)
    if name not in known:
        cause = f"has no context {quoted(name)}" if name else "names no current context"
        hint = suggestion(name, known, "--context {}", f"; choose one, such as --context {min(known)}")
        raise NrtError(f"the kubeconfig {files} {cause}{hint}")
    context = known[name]
    for key in ("cluster", "user") if "user" in context else ("cluster",):
        if context.get(key) not in config[f"{key}s"]:
            raise NrtError(f"the kubeconfig {files} lacks the {key} of its context {quoted(name)}", FIX)
    return name, context, config["clusters"][context["cluster"]], config["users"].get(context.get("user"), {})


def _refuse_auth_provider(files: str, user: Json) -> None:
    """kubectl has dropped the same providers."""
    if (name := user.get("auth-provider", {}).get("name")) not in (None, "oidc"):
        raise NrtError(
            f"the kubeconfig {files} uses the auth-provider {quoted(name)}, which is not supported",
            "get a kubeconfig with a login plugin (exec) from your provider",
        )
