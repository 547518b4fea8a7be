"""What the server starts for each instance of a Python model. The argument names it for `ps`."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("Python models need Python 3.8 or later, and this is " + sys.version)
    # A model may parse the command line.
    del sys.argv[1:]

    from despina_worker.main import main

    main()
