from pathlib import Path

from reconciler.api.errors import Reason
from reconciler.api.reference import reference
from reconciler.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]


def test_the_api_reference_is_current():
    assert (ROOT / "docs/reference/api.md").read_text() == reference(), (
        "run: python -m reconciler.api.reference > docs/reference/api.md"
    )


def test_every_reason_and_command_is_in_the_manual():
    reasons, commands = (
        (ROOT / "docs" / page).read_text() for page in ("guides/troubleshooting.md", "reference/commands.md")
    )
    assert [reason for reason in Reason if f"`{reason}`" not in reasons] == []
    assert [command for command in COMMANDS if f"`{command}" not in commands] == []
