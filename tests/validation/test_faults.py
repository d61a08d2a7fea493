import random

from nrt_operator.text.printable import quoted
from nrt_operator.validation.faults import MOST_REASONS, Fault, Rule, format_reasons, parse_reasons


def test_faults_survive_the_annotation_whatever_the_names_in_them():
    rng = random.Random(1)
    pieces = ["; ", "agent-silent: ", "'", '"', "\\", "x" * 20, "; and 3 more", "node-0"]
    for _ in range(500):
        faults = [
            Fault(rng.choice(list(Rule)), f"zone {quoted(''.join(rng.choices(pieces, k=4)))}: it's wrong; fix it")
            for _ in range(rng.randint(0, 12))
        ]
        assert parse_reasons(format_reasons(faults)) == faults[:MOST_REASONS]
