"""Moved to accounting/dra/pods.py."""

from nrt_operator.accounting.dra.pods import HeldDevice, claims_of, container_devices

__all__ = ["HeldDevice", "claims_of", "container_devices"]
