"""Moved to accounting/dra/counting.py."""

from nrt_operator.accounting.dra.counting import (
    Figures,
    count_devices,
    device_zones,
    newest,
    published_figures,
    skipped,
    with_devices,
)

__all__ = ["Figures", "count_devices", "device_zones", "newest", "published_figures", "skipped", "with_devices"]
