"""Runs a kubeconfig's `exec` plugin as client-go does. The kubernetes library tells a plugin nothing of the cluster."""

import asyncio
import base64
import json
import math
import os
import shutil
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from nrt_operator.cluster.errors import ApiError
from nrt_operator.model.schema import Json

_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_KEYS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_CERTIFICATE_KEYS = {"clientCertificateData": "client-certificate-data", "clientKeyData": "client-key-data"}
_OTHER_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")


class Login(NamedTuple):
    user: Json
    """A kubeconfig's user entry that needs no plugin."""
    expires: float = math.inf
    """In Unix time."""


async def log_in(user: Json, cluster: Json) -> Login:
    """Takes a kubeconfig's entries. Credentials that the user entry holds go before its plugin."""
    plugin, rest = user.get("exec"), {key: value for key, value in user.items() if key != "exec"}
    if not plugin or any(key in user for key in _OTHER_CREDENTIALS):
        return Login(rest)
    for key in ("command", "apiVersion"):
        if not plugin.get(key):
            raise ValueError(f"its login plugin has no {key}")
    login = parse_answer(plugin, await _run(plugin, cluster))
    return login._replace(user=rest | login.user)


def parse_answer(plugin: Json, output: bytes) -> Login:
    """Reads an ExecCredential. No error quotes it, since it may hold a secret."""
    try:
        answer = json.loads(output)
        if answer["apiVersion"] != plugin["apiVersion"]:
            raise _failure(plugin, f"does not answer in {plugin['apiVersion']}", "correct apiVersion in the kubeconfig")
        status = answer.get("status") or {}
        user = {ours: _encoded(status[key].encode()) for key, ours in _CERTIFICATE_KEYS.items() if status.get(key)}
        if len(user) == 1:
            raise _failure(plugin, "gave only one of a certificate and its key")
        if token := status.get("token"):
            user["token"] = token.strip()
        if not user:
            raise _failure(plugin, "gave no credentials")
        expiry = status.get("expirationTimestamp")
        return Login(user, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _failure(plugin, "printed no valid ExecCredential", "check its command in the kubeconfig") from None


async def _run(plugin: Json, cluster: Json) -> bytes:
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if mode == "Always" and not interactive:
        raise _failure(plugin, "needs a terminal as its standard input", "run the command in one")
    spec = {"interactive": interactive} | ({"cluster": _described(cluster)} if plugin.get("provideClusterInfo") else {})
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: each.get("value") or "" for each in plugin.get("env") or ()}
    try:
        process = await asyncio.create_subprocess_exec(
            _program(plugin),
            *plugin.get("args") or (),
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
        )
    except OSError as error:
        hint = " ".join((plugin.get("installHint") or "check its command in the kubeconfig").split())
        raise _failure(plugin, f"cannot be run: {error.strerror}", hint) from None
    try:
        output, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise _failure(plugin, f"exited with status {process.returncode}")
    return output


def _program(plugin: Json) -> str:
    """Only this search finds `gcloud.cmd` on Windows. There it starts in the current folder, which Go refuses."""
    found = shutil.which(plugin["command"])
    if found and not Path(found).is_absolute():
        raise _failure(plugin, "is found through the current folder", "give its full path in the kubeconfig")
    return found or str(plugin["command"])


def _described(cluster: Json) -> Json:
    """The `spec.cluster` of an ExecCredential."""
    described = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
    if data := cluster.get("certificate-authority-data"):
        described["certificate-authority-data"] = data
    elif file := cluster.get("certificate-authority"):
        described["certificate-authority-data"] = _encoded(Path(file).read_bytes())
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions", ())}
    return described | {"config": extensions.get(_EXTENSION)}


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _failure(plugin: Json, cause: str, fix: str = "log in, and try again") -> ApiError:
    return ApiError(f"the login plugin {plugin['command']} {cause}", fix=fix)
