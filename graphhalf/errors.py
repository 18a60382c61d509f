"""Errors that the user can mend. Each message names the file, the cause and the remedy."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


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
    """A sentence to append to a message, or nothing if no choice is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_lower_case, n=3, cutoff=cutoff)
    return f" Did you mean {' or '.join(by_lower_case[name] for name in near)}?" if near else ""


def gist(error: BaseException, length: int = 400) -> str:
    """Another library's error on one line, without the stack dump that often follows it."""
    text = str(getattr(error, "message", None) or error)
    for start_of_dump in ("Original stack trace", "Full object config"):
        text = text.partition(start_of_dump)[0]
    text = " ".join(text.split()).rstrip(".") or type(error).__name__
    return text if len(text) <= length else text[: length - 3] + "..."


@contextmanager
def reraised_as(kind: Callable[[str], GraphhalfError], message: str = "{}") -> Iterator[None]:
    """TensorFlow, Keras and the runtimes report a bad model through many unrelated classes."""
    try:
        yield
    except (GraphhalfError, MemoryError):
        raise
    except Exception as error:
        raise kind(gist(error).join(message.rsplit("{}", 1))) from error
