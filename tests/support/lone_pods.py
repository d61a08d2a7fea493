"""Pods of each shape, with the phase and the figures that each leads to when it is alone on a node."""

from sandbox import FLAT, GIB, NIC, WIDE, container, pod, sidecar

IDLE = {"cpu": [14, 16], "memory": [28 * GIB, 29 * GIB], NIC: [4, 4], WIDE: [2, 2], "hugepages-1Gi": [2 * GIB] * 2}
LONE_PODS = [
    (pod("guaranteed", container(4)), "Running", {"cpu": [10, 16], "memory": [27 * GIB, 29 * GIB]}),
    (pod("sidecar", container(4), init=[sidecar(2)]), "Running", {"cpu": [8, 16]}),
    (pod("large-init", container(2), init=[container(10)]), "Running", {"cpu": [4, 16]}),
    (pod("shared-app", container("500m"), init=[container(6)]), "Running", {"cpu": [8, 16]}),
    (pod("init-nics", container(extra={NIC: 1}), init=[container(extra={NIC: 3})]), "Running", {NIC: [1, 4]}),
    (pod("pages", container(extra={"hugepages-1Gi": "1Gi"})), "Running", {"hugepages-1Gi": [GIB, 2 * GIB]}),
    (pod("wide", container(extra={WIDE: 1, FLAT: 1})), "Running", {WIDE: [1, 1], FLAT: [None, None]}),
    (pod("burstable", container(4, extra={NIC: 2}, guaranteed=False)), "Running", IDLE | {NIC: [2, 4]}),
    (pod("job", container(4, "8Gi", {NIC: 4}, exits=0), restartPolicy="Never"), "Succeeded", IDLE),
    (pod("rejected", container(4, "2Gi", {NIC: 1}), container(20)), "Failed", IDLE),
]
