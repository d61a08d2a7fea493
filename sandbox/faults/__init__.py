"""Seeded faults under pod churn, with the kubelet's state files as the judge."""
