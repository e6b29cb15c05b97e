"""The generated pages of docs/reference agree with the schemas."""

import runpy
from pathlib import Path

import pytest
from pydantic import Field, create_model

GENERATOR = Path(__file__).parents[2] / "scripts/reference/generate.py"


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(GENERATOR))


def test_the_pages_are_up_to_date(generator):
    pages = generator["pages"]()
    assert sorted(path.name for path in pages) == ["commands.md", "files.md", "settings.md"]
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, f"run `{generator['COMMAND']}`, and commit the pages"


@pytest.mark.parametrize("description", [None, "of the arm"])
def test_a_field_needs_a_description(generator, description):
    model = create_model("Keys", reach_m=(float, Field(description=description)))
    with pytest.raises(ValueError, match="reach_m needs a description.*generate.py"):
        generator["keys_table"]("Key", model.model_fields)


def test_a_row_has_its_limits_and_keeps_markup_as_text(generator):
    field = Field(0.5, gt=0, le=2, description="Takes <b>a|b</b>,\n *c* or `<d>` as --reach-m.")
    table = generator["keys_table"]("Key", create_model("Keys", x=(float, field)).model_fields)
    assert table.splitlines()[2:] == [
        "| `x` | number > 0 and ≤ 2 | `0.5` "
        r"| Takes &lt;b>a\|b&lt;/b>, \*c\* or `<d>` as `--reach-m`. |"
    ]
