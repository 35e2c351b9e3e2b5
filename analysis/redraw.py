"""Run the studies in analysis/studies, print their tables and redraw docs/figures.

Finished runs are kept in traces/, so a second call only does what is missing.
"""

import argparse
import ast
import contextlib
import importlib
import sys
from pathlib import Path

from simfl.errors import InputError, suggest

STUDIES = Path(__file__).resolve().parent / "studies"


def studies() -> dict[str, str]:
    """The name and first line of each script that has a `main`; the others are what those share."""
    found = {}
    for script in sorted(STUDIES.glob("*.py")):
        module = ast.parse(script.read_bytes())
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in module.body):
            found[script.stem] = (ast.get_docstring(module) or "").partition("\n")[0]
    return found


def main() -> None:
    known = studies()
    listing = "\n".join(f"  {name}: {purpose}" for name, purpose in known.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"studies:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="studies to run; all if none is named")
    names = [Path(name).stem.replace("-", "_") for name in parser.parse_args().names] or list(known)
    for name in names:
        if name not in known:
            parser.error(f"there is no study {name!r}. {suggest(name, known)}")

    sys.path.insert(0, str(STUDIES))
    refused = []
    for name in names:
        print(f"\n== {name}", flush=True)
        try:
            with contextlib.chdir(STUDIES.parents[1]):
                importlib.import_module(name).main()
        except InputError as error:
            # A data set that is missing for one study is no reason to skip the rest.
            print(error, file=sys.stderr)
            refused.append(name)
    if refused:
        sys.exit(f"Not redrawn: {', '.join(refused)}")


if __name__ == "__main__":
    main()
