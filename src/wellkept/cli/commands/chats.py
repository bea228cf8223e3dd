"""`wellkept chats`."""

from wellkept.cli import layout, options
from wellkept.cli.invocation import Invocation
from wellkept.cli.terminal import note


@options.subcommand("chats")
@options.shared
def command(run: Invocation) -> None:
    """List a user's chats, oldest first."""
    with run.open() as opened:
        chats = opened.space.chats()
        if not chats:
            note(str(opened.no_chat(None)))
    rows = [[each.id, f"{each.messages:,}", layout.when(each.updated_at), each.title or ""] for each in chats]
    run.answer(chats, layout.table(["CHAT", "MESSAGES", "UPDATED", "TITLE"], rows))
