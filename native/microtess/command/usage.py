"""What the parts of the `microtess` command share, with Blender or without."""

import argparse
import re
from typing import Any, NoReturn

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class UsageError(Exception):
    pass


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        # By itself argparse takes -1e-3 and -1,1 for flags.
        self._negative_number_matcher = re.compile(rf"^{NUMBER}(,{NUMBER})?$")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'.")
