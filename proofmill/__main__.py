"""The entry of the `proofmill` command."""

from cluster.cli.main import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
