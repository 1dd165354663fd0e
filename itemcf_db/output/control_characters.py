"""Makes text safe to print on a terminal."""

import re

# Control characters, and those that reverse the direction of the text after them.
UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Users' text must not move the cursor or restyle the terminal."""
    return UNSAFE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
