"""Draws the manual's pictures from a real run of the demo's cluster. Run `make docs PICTURES=1`."""

import io
from pathlib import Path

from rich.console import Console
from rich.text import Text

from sandbox import demo
from sandbox.cluster import Cluster
from sandbox.recorder import Recorder

IMAGES = Path(__file__).parents[1] / "docs/images"
_WIDTH = 110
_TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""
"""Unlike the default one, it loads no font from the web."""


def _save(name: str, title: str, shown: str) -> None:
    screen = Console(record=True, width=_WIDTH, file=io.StringIO())
    screen.print(Text.from_ansi(shown.strip("\n")))
    screen.save_svg(str(IMAGES / name), title=title, code_format=_TEMPLATE)


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    demo.console.width = _WIDTH
    with Cluster() as cluster:
        nodes = demo.start_nodes(cluster)
        demo.install_chart(cluster)
        with Recorder(cluster) as recorder:
            demo.place_pods(recorder, *nodes)
        top = cluster.run("nrt-operator", "top", env={"COLUMNS": str(_WIDTH)})
        _save("top.svg", "kubectl nrt top", top.stdout)
        with demo.console.capture() as bursts:
            for is_routed in (False, True):
                demo.show_burst(cluster, is_routed=is_routed)
        _save("burst.svg", "make demo", bursts.get())


if __name__ == "__main__":
    main()
