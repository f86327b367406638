"""`python -m mbnma` is the `mbnma` command."""

from mbnma.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
