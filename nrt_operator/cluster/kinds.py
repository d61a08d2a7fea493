"""The kinds of object that the product touches, and their paths."""

from dataclasses import dataclass
from urllib.parse import quote

from nrt_operator.errors import InputError
from nrt_operator.nrt import names
from nrt_operator.text.printable import quoted


@dataclass(frozen=True)
class Kind:
    group: str
    version: str
    plural: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def root(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    def path(self, name: str | None = None, namespace: str | None = None) -> str:
        """The collection, or one object in it."""
        scope = "" if namespace is None else f"/namespaces/{_segment(namespace)}"
        return f"{self.root}{scope}/{self.plural}" + ("" if name is None else f"/{_segment(name)}")


def _segment(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "%" in name:  # no escaping keeps these inside one segment
        raise InputError(f"{quoted(name)} cannot be the name of a Kubernetes object")
    return quote(name, safe="")


PODS = Kind("", "v1", "pods")
NODES = Kind("", "v1", "nodes")
EVENTS = Kind("", "v1", "events")
PERSISTENT_VOLUMES = Kind("", "v1", "persistentvolumes")
PERSISTENT_VOLUME_CLAIMS = Kind("", "v1", "persistentvolumeclaims")
DISRUPTION_BUDGETS = Kind("policy", "v1", "poddisruptionbudgets")
POD_GROUPS = Kind("scheduling.x-k8s.io", "v1alpha1", "podgroups")
MUTATING_WEBHOOKS = Kind("admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations")
LEASES = Kind("coordination.k8s.io", "v1", "leases")


def topologies(version: str) -> Kind:
    return Kind(names.GROUP, version, names.PLURAL)


def field_equals(field: str, value: str) -> str:
    """A field selector in which the value stays a value."""
    escaped = value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    return f"{field}={escaped}"
