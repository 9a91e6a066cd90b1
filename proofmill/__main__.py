"""The entry of the `proofmill` command."""

import sys

from proofmill.packages import require_own_packages


def main() -> None:
    try:
        require_own_packages()
    except ImportError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    from cluster.cli.main import main

    main()


if __name__ == "__main__":
    main()
