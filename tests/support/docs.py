"""The fenced blocks of README.md and docs/."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HEADING_OR_FENCE = re.compile(r"^#+ ([^\n]+)|^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\2$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    page: str
    heading: str
    language: str
    code: str
    #: The `text` block that follows it.
    prints: str = ""


def examples_of(page):
    found, heading = [], ""
    for title, _, language, body in HEADING_OR_FENCE.findall(page.read_text(encoding="utf-8")):
        if title:
            heading = title
        elif language == "text" and found and found[-1].heading == heading and not found[-1].prints:
            found[-1] = found[-1]._replace(prints=body)
        else:
            found.append(Example(page.name, heading, language, textwrap.dedent(body)))
    return found


EXAMPLES = [each for page in PAGES for each in examples_of(page)]


def code_under(page, heading):
    """For the test that runs a block which needs more than tests/docs has."""
    (only,) = (each for each in EXAMPLES if (each.page, each.heading) == (page, heading))
    assert not only.prints, "nothing would check that output"
    return only.code
