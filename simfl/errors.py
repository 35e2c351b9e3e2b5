"""What simfl raises or warns when the fault lies in its input."""

import difflib
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the key, file or row, and the cause.

    It carries a message only, because SimPy and process pools rebuild exceptions from their arguments.
    """


class Notice(UserWarning):
    """Input that is valid but does not do what it seems to, such as a key that the chosen mode ignores."""


def announce(notices: Iterable[str]) -> None:
    """Warn of each notice, at the line that called the public function."""
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=3)


def suggest(word: str, valid: Iterable[str]) -> str:
    """Give a sentence that names the valid word nearest to a misspelt one."""
    nearest = difflib.get_close_matches(word, list(valid), n=1, cutoff=0)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""
