"""Names and counts as they are shown to people."""


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    """Put a count before its noun, as in "1 image" and "1,200 boxes"."""
    ending = "es" if noun.endswith(("s", "x", "ch")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"
