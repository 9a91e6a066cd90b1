"""The entry of the `proofmill` command."""

import gc
import sys

from proofmill.packages import require_own_packages


def main() -> None:
    try:
        require_own_packages()
    except ImportError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    gc.set_threshold(100_000)  # importing torch and transformers makes millions of objects, and no garbage
    from cluster.cli.main import main

    main()


if __name__ == "__main__":
    main()
