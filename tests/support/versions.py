import pytest

from sandbox.cache import kubernetes_minor


def is_before(minor):
    return int(kubernetes_minor().removeprefix("1.")) < minor


def from_kubernetes(minor):
    return pytest.mark.skipif(is_before(minor), reason=f"this is on by default from Kubernetes 1.{minor}")
