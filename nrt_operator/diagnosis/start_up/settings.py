"""The checks of a kubelet's config files and flags, with a note on what they leave out."""

from collections.abc import Iterator

from nrt_operator.diagnosis.findings import WILL_NOT_START, Finding
from nrt_operator.diagnosis.node_facts import ConfigReading
from nrt_operator.diagnosis.start_up.decoding import HEADER, VERSIONED_DROP_INS, check_keys, decoding_faults
from nrt_operator.diagnosis.start_up.faults import Fault, fault_findings
from nrt_operator.diagnosis.start_up.tables import KEYS, MINORS
from nrt_operator.diagnosis.start_up.validation import CHECKED_KEYS, validation_faults
from nrt_operator.model.kubelet_config import merged_settings

_ENFORCE = "enforceNodeAllocatable"


def check_settings(reading: ConfigReading, minor: int | None, *, swap_is_on: bool | None) -> Iterator[Finding]:
    """Only the problems."""
    merged = merged_settings(reading.files)
    drop_ins = [file for file in reading.files if file.is_drop_in]
    # Merging loses an empty list of the main file, so the kubelet falls back on its default.
    is_merged = drop_ins or (reading.flags and reading.flags.has_config_dir)
    is_lost = is_merged and merged.get(_ENFORCE) == [] and not any(_ENFORCE in file.document for file in drop_ins)
    flags = reading.flags.settings if reading.flags else {}

    def faults(minor: int) -> Iterator[Fault]:
        settings = merged | ({_ENFORCE: None} if is_lost and minor >= VERSIONED_DROP_INS else {}) | flags
        undecodable = list(decoding_faults(reading.files, merged, minor))
        yield from undecodable or validation_faults(settings, reading.config.feature_gates, minor)

    if reading.is_configz:  # the kubelet has started with these
        return
    yield from fault_findings("settings", faults, minor)
    yield from check_keys(reading.files, CHECKED_KEYS, minor)
    if swap_is_on and (merged | flags).get("failSwapOn") is not False:
        fix = "run `swapoff -a`, or set failSwapOn: false"
        yield Finding("settings", "error", f"the machine has swap turned on, {WILL_NOT_START}", fix)
    if reading.ignored_drop_ins:
        message = "the kubelet runs without --config-dir, so it ignores these drop-ins"
        fix = "give it that flag, or move the settings to its config file"
        yield Finding("settings", "warning", message, fix, dict.fromkeys(reading.ignored_drop_ins, ""))


def note_unchecked(reading: ConfigReading, minor: int | None, *, swap_is_on: bool | None) -> Finding:
    """Names all that could still keep this kubelet from starting."""
    keys = merged_settings(reading.files).keys() - CHECKED_KEYS - HEADER.keys()
    subjects = {
        "config files": "they cannot be read, so edits since the kubelet's start are not seen" * reading.is_configz,
        "flags": ", ".join(reading.flags.others) if reading.flags else "no kubelet process is visible from here",
        "keys": ", ".join(sorted(keys & KEYS.keys())),
        "keys unknown to the kubelet": ", ".join(sorted(map(str, keys - KEYS.keys()))),
        "machine": "cgroups, disk space, the state files' checksums" + ", swap" * (swap_is_on is None),
        "version": f"what is new in kubelet 1.{minor}" if minor and minor not in MINORS else "",
    }
    message = "only the settings for CPUs, memory, reservations, topology and feature gates are checked, and not these"
    fix = "restart the kubelet on one node first, and read its log"
    return Finding("not-checked", "note", message, fix, {name: text for name, text in subjects.items() if text})
