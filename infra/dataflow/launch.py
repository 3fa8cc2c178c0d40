"""The Flex Template's entry point. The launcher passes each parameter, and Beam's options, as a flag."""

import sys

from sihd.pipelines import cli

if __name__ == "__main__":
    sys.exit(cli.main(["run", *sys.argv[1:]]))
