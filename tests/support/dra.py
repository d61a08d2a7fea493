"""ResourceSlices and ResourceClaims as the API server holds them."""

DRIVER = "gpu.example.com"
RESOURCE = f"dra.nrt-operator.io/{DRIVER}"
NUMA = "resource.kubernetes.io/numaNode"


def device(name, zone=None, **fields):
    return {"name": name, **({} if zone is None else {"attributes": {NUMA: {"int": zone}}}), **fields}


def resource_slice(*devices, name="slice", node="n1", driver=DRIVER, pool="pool", generation=1, **spec):
    pool = {"name": pool, "generation": generation, "resourceSliceCount": 1}
    return {
        "metadata": {"name": name},
        "spec": {"driver": driver, "nodeName": node, "pool": pool, "devices": list(devices), **spec},
    }


def result(name, request="gpu", pool="pool", **fields):
    return {"request": request, "driver": DRIVER, "pool": pool, "device": name, **fields}


def allocated(*results, users=()):
    reserved = [{"resource": "pods", "name": uid, "uid": uid} for uid in users]
    return {"status": {"allocation": {"devices": {"results": list(results)}}, "reservedFor": reserved}}
