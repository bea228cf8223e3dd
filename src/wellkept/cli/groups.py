"""Commands that have commands of their own."""

import click


class ListingGroup(click.Group):
    """Runs its `list` command when none is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        unnamed = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        if unnamed and (name := next((each for each in args if each in self.commands), None)):
            raise click.UsageError(
                f"Give the command before its options, as in: {ctx.command_path} {name} ...", ctx
            )
        return super().parse_args(ctx, ["list", *args] if unnamed else args)
