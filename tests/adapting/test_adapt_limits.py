import argparse

import pytest

from t2rd_cli.commands.adapt import add_arguments


@pytest.mark.parametrize(("flag", "most"), [("steps", 20_000), ("episodes", 100_000)])
def test_an_absurd_size_is_refused(flag, most):
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_arguments(parser)
    given = ["reach", "bag", "--out", "new", f"--{flag}"]
    assert getattr(parser.parse_args([*given, str(most)]), flag) == most
    with pytest.raises(argparse.ArgumentError, match=f"between 1 and {most}"):
        parser.parse_args([*given, str(most + 1)])
