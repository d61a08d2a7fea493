import pytest

from sandbox.cache import kubernetes_minor


def from_kubernetes(minor):
    older = int(kubernetes_minor().removeprefix("1.")) < minor
    return pytest.mark.skipif(older, reason=f"this is on by default from Kubernetes 1.{minor}")
