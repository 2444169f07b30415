"""`python -m ipubuild` is the `ipubuild` command."""

from ipubuild.cli.main import main

if __name__ == "__main__":
    main()
