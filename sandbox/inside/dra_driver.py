"""`dra_driver DESCRIPTORS NAME` is a DRA driver that prepares whatever devices of its own a claim was allocated."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from .rpc import Fields, Wire

SERVICES = ("pluginregistration.Registration", "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin")


class Driver:
    def __init__(self, name: str) -> None:
        self._name = name

    def get_info(self, *_: Any) -> Fields:
        return {"type": "DRAPlugin", "name": self._name, "versions": ["v1.DRAPlugin"]}

    def notify_registration_status(self, request: Any, _: Any) -> Fields:
        print("accepted by the kubelet" if request.registered else f"refused: {request.error}", flush=True)
        return {}

    def node_prepare_resources(self, request: Any, _: Any) -> Fields:
        return {"claims": {claim.uid: {"devices": self._allocated(claim)} for claim in request.claims}}

    def node_unprepare_resources(self, request: Any, _: Any) -> Fields:
        return {"claims": {claim.uid: {} for claim in request.claims}}

    def _allocated(self, claim: Any) -> list[Fields]:
        path = f"/apis/resource.k8s.io/v1/namespaces/{claim.namespace}/resourceclaims/{claim.name}"
        status = json.loads(subprocess.check_output(["kubectl", "get", "--raw", path]))["status"]
        return [
            {
                "requests": [result["request"]],
                "pool": result["pool"],
                "name": result["device"],
                "cdi_ids": [f"{self._name}/device={result['device']}"],
            }
            for result in status["allocation"]["devices"]["results"]
            if result["driver"] == self._name
        ]


if __name__ == "__main__":
    descriptors, name = sys.argv[1:]
    socket = Path(f"/var/lib/kubelet/plugins_registry/{name}.sock")
    Wire(Path(descriptors)).serve(socket, Driver(name), *SERVICES).wait_for_termination()
