"""The manual's commands as they are printed, and its links."""

import re
import shlex

import pytest
from helpers import ROOT, Ward, cli, eventually

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines() if line]


def test_the_readme_names_real_targets_and_its_commands_run(tmp_path):
    makefile = (ROOT / "Makefile").read_text()
    for program, *arguments in commands_in("README.md"):
        if program == "make":
            assert f"\n{arguments[0]}:" in makefile
        else:
            assert program == "mibes"
            cli(*arguments, cwd=tmp_path)
    assert (tmp_path / "out/room/model.onnx").exists()
    assert "scaffold" in (tmp_path / "out/study/tables/comparison.csv").read_text()


def test_the_walk_from_an_empty_home_ends_with_a_released_model(tmp_path):
    printed = {}
    with Ward(tmp_path / "ward") as ward:
        ward.change(simulated=True)
        for _, command, *options in commands_in("docs/first-model.md"):
            if command in ("bridge", "server", "node", "residents"):
                assert options[:2] == ["--site", "ward"]
                ward.start(command, *(word.replace("ward/", f"{ward.root}/") for word in options[2:]))
            else:
                printed[command] = cli(command, *options, cwd=tmp_path).stdout
        assert "IN USE" in printed["models"]
        assert "report.html" in printed["train"]
        assert eventually(ward.shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_a_heading(page):
    for target, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
