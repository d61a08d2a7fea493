"""An agent with its HTTP port, and what its tests ask of it."""

import time

from prometheus_client.parser import text_string_to_metric_families

from sandbox import container, delete_pods, pod, run_pod, start_agent, wait_until


class RunningAgent:
    def __init__(self, node, *flags, **options):
        self.node, self.port = node, node.cluster.free_port()
        self.process = start_agent(node, "--http-port", self.port, *flags, **options)

    def get(self, path):
        return self.node.http_get(self.port, path)

    def wait_ready(self):
        self.process.wait_until(lambda: self.get("/readyz").status == 200, "be ready")
        return self

    def wait_not_ready(self, words):
        """The same cause must be in the log and in the probe's answer, with no traceback and no crash."""

        def says_so():
            page = self.get("/readyz")
            return page.status == 503 and words in page.text

        self.process.wait_until(says_so, f"be not ready with {words!r}")
        self.process.wait_for_log(words)
        assert "Traceback" not in self.process.log
        assert self.get("/healthz").status == 200

    def metric(self, name, **labels):
        samples = (s for family in text_string_to_metric_families(self.get("/metrics").text) for s in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def lines(self, words):
        return [line for line in self.process.log.splitlines() if words in line]


def wait_until_quiet(recorder, node, seconds=1.5):
    """Returns the moment from which the object has stood unchanged."""
    start = time.monotonic()
    wait_until(lambda: time.monotonic() - max(start, recorder.versions(node)[-1].arrived) > seconds, "writes to end")
    return time.monotonic()


def settles_on(recorder, node, expected):
    """Waits for the writes to end, so that a figure that is right only in passing does not count."""
    for resource, figures in expected.items():
        recorder.wait_for(node, resource, figures)
    wait_until_quiet(recorder, node, 0.5)
    assert {resource: recorder.amounts(node, resource) for resource in expected} == expected


def probe(name, resource, amount):
    """It asks for next to nothing else, so that `resource` alone decides."""
    if resource == "cpu":
        return pod(name, container(amount, "1Mi"))
    if resource == "memory":
        return pod(name, container("1m", amount))
    return pod(name, container("1m", "1Mi", {resource: amount}))


def zones_admit(node, manifest):
    status = run_pod(node, manifest, None)["status"]
    delete_pods(node, manifest)
    # The node-wide check comes after the zones have said yes.
    return status["phase"] == "Running" or status["reason"].startswith("OutOf")
