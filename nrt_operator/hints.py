"""Public: the topology hints of the containers on this node. docs/guides/devices.md describes it."""

import asyncio
import logging
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from os import PathLike

from nrt_operator.errors import InputError, NrtError
from nrt_operator.integrations.hints.query import ContainerHints, Query, parse_pod_name
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.text.printable import printable, quoted

__all__ = ["ContainerHints", "NrtError", "get_hints", "get_hints_async"]

log = logging.getLogger(__name__)


def _check_arguments(pod: object, wait: object, annotations: object) -> None:
    """The paths are checked with the settings."""
    if not isinstance(pod, str | None):
        raise InputError(f"pod must be text, as NAMESPACE/POD; got {quoted(pod)}")
    if not isinstance(wait, int | float) or not 0 <= wait <= sys.float_info.max:
        raise InputError(f"wait must be a number of seconds from 0 up; got {quoted(wait)}")
    if annotations is not None and not (
        isinstance(annotations, Mapping) and all(isinstance(text, str) for pair in annotations.items() for text in pair)
    ):
        raise InputError(f"annotations must map text to text; got {quoted(annotations)}")


async def get_hints_async(
    pod: str | None = None,
    *,
    wait: float = 1.0,
    annotations: Mapping[str, str] | None = None,
    kubelet_dir: str | PathLike[str] | None = None,
    kubeconfig: str | PathLike[str] | None = None,
) -> list[ContainerHints]:
    """Each container of `pod` (`NAMESPACE/POD`), or of all pods, with the hints that survive its annotations.

    A pod that is being created is awaited for `wait` seconds; the answer is then what the kubelet has, perhaps nothing.
    Given the pod's `annotations`, no API server is asked. Raises `NrtError` if the kubelet cannot be asked.
    """
    _check_arguments(pod, wait, annotations)
    if annotations is not None and pod is None:
        raise InputError("annotations belong to one pod; name it")
    settings = AgentSettings.load({"kubelet_dir": kubelet_dir, "kubeconfig": kubeconfig}, os.environ)
    query = Query(settings, wait, annotations)
    answers = await query.answer(None if pod is None else parse_pod_name(pod))
    for warning in query.warnings:
        log.warning("%s", printable(warning))
    return answers


def get_hints(
    pod: str | None = None,
    *,
    wait: float = 1.0,
    annotations: Mapping[str, str] | None = None,
    kubelet_dir: str | PathLike[str] | None = None,
    kubeconfig: str | PathLike[str] | None = None,
) -> list[ContainerHints]:
    """`get_hints_async`, blocking."""
    call = get_hints_async(pod, wait=wait, annotations=annotations, kubelet_dir=kubelet_dir, kubeconfig=kubeconfig)
    with ThreadPoolExecutor(1) as thread:  # the caller's may be running a loop, as a notebook's is
        return thread.submit(asyncio.run, call).result()
