"""The examples, and the README's program, run as their texts say."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("example", "command", "expected"),
    [
        ("quickstart", "order.py", "completed .*receipt for A-1001"),
        ("approval", "expense.py", "back: applied\n.*more: duplicate\ncompleted"),
        ("credit_check", "-m wakeful run loan.jpdl.xml --app loan.py --var customer=ann --var amount=900", "completed"),
    ],
)
def test_an_example_runs(tmp_path, example, command, expected):
    folder = shutil.copytree(ROOT / "examples" / example, tmp_path / example, ignore=shutil.ignore_patterns("*.db*"))
    assert re.search(expected, python(folder, *command.split()))


@pytest.mark.parametrize("page", ["README.md", "docs/builder.md"])
def test_the_first_program_of_a_page_runs(tmp_path, page):
    program = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    assert python(tmp_path, "-c", program).startswith("completed")


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text())]
    assert len(links) > 20
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), (page.name, link)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}, link
