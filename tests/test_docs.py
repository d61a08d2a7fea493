"""The manual against the code."""

import json
import re
import shlex
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import yaml

from nrt_operator.cli.main import COMMANDS, EXAMPLES, command_parser
from nrt_operator.nrt import attributes
from release.reference import PROGRAMS, with_current_tables
from sandbox.chart import CHART
from tests.support.consumers.programs import documented
from tests.support.rendering import of_kind, render

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_pages_that_code_and_chart_name_exist():
    folders = ("nrt_operator", "charts", "sandbox", "benchmarks", "release")
    files = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in (".py", ".yaml", ".tpl")]
    named = {name for path in files for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_tables_of_flags_are_current():
    page = (ROOT / "docs/reference/configuration.md").read_text()
    assert re.findall(r"make docs: (\w+)", page) == list(PROGRAMS)
    assert with_current_tables(page) == page, "run `make docs`"


def test_the_chart_values_that_the_manual_names_exist():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    sections = "|".join(values.keys() - {"pools"})
    named = set(re.findall(rf"(?:`|--set )((?:{sections})(?:\.\w+)+)", TEXT)) - {"scheduler.plugins"}  # KAI's
    assert len(named) > 20
    for name in named:
        level = values
        for key in name.split("."):
            assert key in level, name
            if (level := level[key]) == {}:  # free-form, such as `settings`
                break


def test_values_yaml_has_every_value_of_the_schema():
    schema = json.loads((CHART / "values.schema.json").read_text())

    def missing(node, values, path):
        if "$ref" in node:
            node = reduce(getitem, node["$ref"].split("/")[1:], schema)
        for key, child in node.get("properties", {}).items():
            if key not in values:
                yield path + key
            elif isinstance(values[key], dict) and values[key]:
                yield from missing(child, values[key], f"{path}{key}.")

    found = set(missing(schema, yaml.safe_load((CHART / "values.yaml").read_text()), ""))
    assert {name for name in found if not name.endswith("global") and "esources." not in name} == set()


def test_the_extender_for_ones_own_scheduler_is_set_up_as_in_the_chart():
    maps = of_kind(render({"scheduler": {"enabled": True}}), "ConfigMap")
    (config,) = (yaml.safe_load(each["data"]["config.yaml"]) for each in maps if "config.yaml" in each["data"])
    assert documented("extenders:").items() <= config.items()
    assert documented("name: TaintToleration").items() <= config["profiles"][0].items()


def test_the_reference_has_every_attribute_and_check():
    reference = "\n".join(page.read_text() for page in (ROOT / "docs/reference").iterdir())
    source = "\n".join(path.read_text() for path in (ROOT / "nrt_operator").rglob("*.py"))
    checks = set(re.findall(r'Finding\(\s*"([\w-]+)"', source))
    names = {each.name for each in vars(attributes).values() if isinstance(each, attributes.Attribute)}
    assert min(len(checks), len(names)) > 15
    assert [name for name in checks | names if f"`{name}`" not in reference] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_ends_with_an_example_that_parses(command):
    parser = command_parser(command)
    assert parser.format_help().endswith(f"nrt-operator {command} {EXAMPLES[command]}\n")
    parser.parse_intermixed_args(shlex.split(EXAMPLES[command]))
