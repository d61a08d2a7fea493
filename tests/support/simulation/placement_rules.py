"""kube-scheduler's filters for node selectors, required pod affinities and spread, with `matchLabels` alone."""

from collections import Counter

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def term(key, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def has_rules(pod):
    return any(key in pod["spec"] for key in ("nodeSelector", "affinity", "topologySpreadConstraints"))


def passes_rules(pod, node, placed, labels):
    """`placed` pairs each pod with its node, and `labels` has those of each node."""

    def is_beside(each, other_node):
        key = each["topologyKey"]
        return key in labels[node] and labels[other_node].get(key) == labels[node][key]

    for other, at in placed:
        for one, two in ((pod, other), (other, pod)):
            if any(_matches(each, two) and is_beside(each, at) for each in _terms(one, "podAntiAffinity")):
                return False
    for each in _terms(pod, "podAffinity"):
        wanted = [at for other, at in placed if _matches(each, other)]
        is_first = not wanted and _matches(each, pod) and each["topologyKey"] in labels[node]
        if not (is_first or any(is_beside(each, at) for at in wanted)):
            return False
    for each in pod["spec"].get("topologySpreadConstraints", ()):
        domain = {name: of_node[each["topologyKey"]] for name, of_node in labels.items()}
        counts = Counter(domain[at] for other, at in placed if _matches(each, other))
        if counts[domain[node]] + 1 - min(counts[value] for value in domain.values()) > each["maxSkew"]:
            return False
    return pod["spec"].get("nodeSelector", {}).items() <= labels[node].items()


def _matches(term, pod):
    return term["labelSelector"]["matchLabels"].items() <= pod["metadata"].get("labels", {}).items()


def _terms(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, ())
