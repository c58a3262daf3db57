"""Users' text on a terminal."""

from rich.text import Text


def plain(text: str) -> Text:
    """Text that is shown as it is: never read as markup or as a terminal's control codes."""
    return Text("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text))
