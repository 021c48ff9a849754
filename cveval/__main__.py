"""`python -m cveval` is the `cveval` command."""

from cveval.cli.main import main

if __name__ == "__main__":
    main()
