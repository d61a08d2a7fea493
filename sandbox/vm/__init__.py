"""A cluster whose one node is a virtual machine with two NUMA zones, where containers really run.

The control plane is the sandbox's. The node has its own kernel, systemd, containerd and kubelet, and holds the image
that the Dockerfile builds. It needs root. docs/internals/test-node.md has the rest.

    with VmCluster(build_images()) as cluster:
        cluster.helm("install", ...)
        cluster.ssh("systemctl restart kubelet")
"""

from sandbox.vm.cluster import VmCluster
from sandbox.vm.guest import NODE_NAME
from sandbox.vm.images import BUSYBOX, RELEASED, REPOSITORY, build_images, released_source

__all__ = ["BUSYBOX", "NODE_NAME", "RELEASED", "REPOSITORY", "VmCluster", "build_images", "released_source"]
