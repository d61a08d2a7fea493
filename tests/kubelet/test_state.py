import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.kubelet.state_files import StateFiles
from nrt_operator.model.kubelet import CPU_STATE, StateFile
from nrt_operator.settings.agent import AgentSettings
from tests.support.captured import CAPTURES, KEYS, state_bytes

FILES = st.tuples(st.sampled_from(sorted(CAPTURES)), st.sampled_from(sorted(PARSERS)))


@given(FILES, st.floats(0, 1, exclude_max=True))
def test_a_file_cut_short_is_never_taken_for_a_whole_one(file, share):
    data = state_bytes(*file)
    with pytest.raises(InputError, match="cut short"):
        PARSERS[file[1]](data[: int(len(data) * share)])


@given(FILES, st.randoms(use_true_random=False), st.sampled_from([None, -1, 1.5, "", "x", [], [None], {}, {"a": 1}]))
def test_any_value_in_any_place_is_read_or_refused_cleanly(file, rng, value):
    parent = document = copy.deepcopy(CAPTURES[file[0]][KEYS[file[1]]])
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.85):
            break
        parent = parent[key]
    parent[key] = value
    with suppress(InputError):
        assert isinstance(PARSERS[file[1]](json.dumps(document).encode()), StateFile)


@pytest.mark.parametrize("name", PARSERS)
def test_json_of_another_shape_is_not_an_empty_node(name):
    with pytest.raises(InputError, match="is missing"):
        PARSERS[name](b"{}")


def test_the_last_good_copy_stands_until_the_kubelet_restarts(tmp_path):
    files, path = StateFiles(AgentSettings(kubelet_dir=tmp_path, device_plugins_dir=tmp_path)), tmp_path / CPU_STATE
    path.write_bytes(state_bytes("sidecar", CPU_STATE))
    assert files.refresh() == {CPU_STATE}
    good = files.files[CPU_STATE]
    path.write_text('{"policyName": "sta')
    assert not files.refresh()
    assert files.files[CPU_STATE] is good
    assert "is damaged" in files.unread[CPU_STATE].message
    files.forget_unread()
    assert not files.files
