import asyncio

from nrt_operator.agent import triggers
from nrt_operator.kubelet.changes import KubeletChanges
from nrt_operator.settings.agent import AgentSettings


def test_the_end_of_an_admission_ends_the_coalescing(tmp_path, monkeypatch):
    monkeypatch.setattr(triggers, "_QUIET", 3600)
    monkeypatch.setattr(triggers, "_LONGEST_COALESCING", 3600)

    async def check():
        signs = triggers.Triggers()
        changes = KubeletChanges(AgentSettings(kubelet_dir=tmp_path), signs.mark, signs.hurry)
        changes.watch()
        wakeup = asyncio.create_task(signs.next(3600))
        (tmp_path / "cpu_manager_state").touch()
        await asyncio.sleep(0.1)
        assert not wakeup.done()
        (tmp_path / "allocated_pods_state").touch()
        assert (await asyncio.wait_for(wakeup, 60)).causes == ("cpu_manager_state",)
        changes.close()

    asyncio.run(check())
