"""Where `mcpolly` and `python -m mcpolly` begin."""

import gc
import sys


def main() -> None:
    # A hook runs around every tool call, so it does not wait for click to load.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from mcpolly import hook

        hook.main(sys.argv[2:])
    else:
        # Imports, batches and pages make thousands of objects, and almost no cycles.
        gc.set_threshold(20_000)
        from mcpolly import cli

        cli.main()


if __name__ == "__main__":
    main()
