import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES
from nrt_operator.service.shortcut import Shortcut


def line(kind, version):
    event = {"type": kind, "object": {"metadata": {"name": "n1", "resourceVersion": str(version)}}}
    return json.dumps(event, separators=(",", ":")).encode() + b"\n"


class Content:
    async def iter_chunked(self, size):
        stream = line("ADDED", 1) + line("MODIFIED", 2) + line("BOOKMARK", 3) + line("MODIFIED", 4)[:-9]
        for start in range(0, len(stream), size):
            yield stream[start : start + size]


@given(st.integers(1, 400))
def test_modifications_go_to_the_informer_and_all_else_to_kopf_however_the_stream_is_cut(size):
    informer = Informer(NODES, lambda body: body["metadata"]["resourceVersion"], lambda *_: None)

    async def read():
        return [chunk async for chunk in Shortcut(Content(), informer).iter_chunked(size)]

    assert asyncio.run(read()) == [line("ADDED", 1), line("BOOKMARK", 3)]
    informer.apply(json.loads(line("ADDED", 1))["object"])  # kopf hands it over late
    assert informer.items == {"n1": "2"}
