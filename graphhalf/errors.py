"""Errors that the user can correct. Each message names the file, the cause and the remedy."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_DUMPS = re.compile(
    r"Graph execution error:|Detected at node .*?\nNode: [^\n]*"
    r"|\[\[\{\{node .*?\]\]"
    r"|(Original stack trace|Full object config|Arguments received by|Call arguments received).*"
    r"|(with )?\w+=\{'.*",
    re.DOTALL,
)


class GraphhalfError(Exception):
    """The base of every error that graphhalf raises on purpose."""


class InputError(GraphhalfError):
    """A model, sample or plan cannot be used."""


class UsageError(GraphhalfError):
    """The options are wrong, or make no sense together."""


class OutputError(GraphhalfError):
    """The result cannot be written. Whatever was there before is intact."""


class MissingExtraError(GraphhalfError):
    """The job needs an optional package that is not installed."""


class RunError(GraphhalfError):
    """A runtime could not load or run a model."""


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Returns a sentence that suggests similar choices, or an empty string if there are none."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_lower_case, n=3, cutoff=cutoff)
    return f" Did you mean {' or '.join(by_lower_case[name] for name in near)}?" if near else ""


def gist(error: BaseException, length: int = 400) -> str:
    """Returns the start of another library's error, on one line and without its dumps."""
    text = _DUMPS.sub("", str(getattr(error, "message", None) or error))
    text = " ".join(text.split()).rstrip(".:, ") or type(error).__name__
    if len(text) <= length:
        return text
    for clause_end in (". ", "; ", ": ", ", ", " "):
        if clause_end in text[:length]:
            return text[:length].rpartition(clause_end)[0]
    return type(error).__name__


@contextmanager
def reraised_as(kind: Callable[[str], GraphhalfError], message: str = "{}") -> Iterator[None]:
    """Raises any other library's error as `kind`, with its gist in place of `{}` in `message`.

    TensorFlow, Keras and the runtimes report a bad model through many unrelated classes.
    """
    try:
        yield
    except (GraphhalfError, MemoryError):
        raise
    except Exception as error:
        raise kind(gist(error).join(message.rsplit("{}", 1))) from error
