"""The `wellkept` program, which `python -m wellkept` runs too."""

import gc
import os
import sys


def main() -> None:
    """Runs the command. A hook starts before each of an agent's prompts, so it does not load the other commands."""
    # NumPy would start a thread for each core, and they spin for longer than a short command runs. No product of
    # matrices here is large enough to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from wellkept.integrations.coding import hook

        hook.main(sys.argv[2:])

    # Modules live until the process ends, so the collector need not search them, during the import or at exit.
    gc.disable()
    from wellkept import cli

    gc.freeze()
    gc.enable()
    try:
        cli.main(prog_name="wellkept")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
