"""`wellkept keys`."""

from dataclasses import asdict

import click

from wellkept import NotFound
from wellkept.cli import options
from wellkept.cli.groups import ListingGroup
from wellkept.cli.invocation import Invocation
from wellkept.cli.stores import check_lasting
from wellkept.cli.terminal import note
from wellkept.server.keys import Grant, Keys


@options.subcommand("create")
@click.option("--read-only", is_flag=True, help="It may read, and change nothing.")
@click.option("--name", default="", help="A label to know it by.")
def create(run: Invocation, read_only: bool, name: str) -> None:
    """Make a key for the tenant, or with --user for one of its users, and print it once."""
    check_lasting(run.db)
    with run.open(create=True, words_only=True) as opened:
        secret, grant = Keys(opened.memory).create(
            tenant=run.tenant, user=run.named_user, read_only=read_only, name=name
        )
    if not run.json:
        note(_described(grant))
        note("Keep this key now. It cannot be shown again.")
    run.answer({"key": secret} | asdict(grant), [secret])


@options.subcommand("list")
def list_(run: Invocation) -> None:
    """List every key, or only those that were made with this --tenant or --user."""
    with run.open(words_only=True) as opened:
        grants = _chosen(run, Keys(opened.memory))
    if not grants:
        note("There are no such keys. Make one with: wellkept keys create")
    run.answer(grants, map(_described, grants))


@options.subcommand("revoke")
@click.argument("id")
def revoke(run: Invocation, id: str) -> None:
    """Stop a key from working, at once. It must be one that list shows, given the same options."""
    with run.open(words_only=True) as opened:
        keys = Keys(opened.memory)
        if id not in (each.id for each in _chosen(run, keys)):
            raise NotFound(
                "There is no key with that id. Check --tenant and --user, or run: wellkept keys list"
            )
        keys.revoke(id)
    run.answer({"revoked": id}, [f"Revoked {id}."])


def _chosen(run: Invocation, keys: Keys) -> list[Grant]:
    return [
        each
        for each in keys.all()
        if run.tenant in (None, each.tenant) and run.named_user in (None, each.user)
    ]


def _described(grant: Grant) -> str:
    tenant = "the default tenant" if grant.tenant is None else f"the tenant {grant.tenant!r}"
    whose = "every user" if grant.user is None else f"the user {grant.user!r}"
    name = f" ({grant.name!r})" if grant.name else ""
    return f"{grant.id}{name} {'reads' if grant.read_only else 'reads and writes'} {whose} of {tenant}."


command = ListingGroup("keys", [create, list_, revoke], help="Manage the keys of the HTTP service.")
