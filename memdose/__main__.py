"""The `memdose` command. A hook runs before every tool call, so it loads no other command."""

import gc
import os
import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"] and {"-h", "--help"}.isdisjoint(sys.argv):
        from memdose.integrations.coding_agents import hook

        gc.disable()  # the user is waiting, and the process is too short-lived to need tidying
        hook.main(sys.argv[1:])
        os._exit(0)
    from memdose.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
