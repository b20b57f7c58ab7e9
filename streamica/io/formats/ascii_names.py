"""Channel names for EDF and FIF, which hold only ASCII."""

import re
import unicodedata
from collections.abc import Iterable


def to_ascii(text: str) -> str:
    text = unicodedata.normalize("NFKD", text.replace("°", "deg")).replace("\u03bc", "u")
    return "".join(c if " " <= c <= "~" else "?" for c in text if not unicodedata.combining(c))


def ascii_names(names: Iterable[str], longest: int = 256) -> list[str]:
    """Names that stay distinct. A long one loses its middle, since names mostly differ at their ends."""
    found: list[str] = []
    for number, name in enumerate(map(to_ascii, names), 1):
        if len(name) > longest:
            name = re.sub(r"(?<=\S) ?[(\[].*[)\]]$", "", name).replace("Channel", "Ch")
        if len(name) > longest:
            name = f"{name[: longest - 7]}~{name[-6:]}"
        is_taken = name in found or name.endswith("DF Annotations")
        found.append(f"{name[: longest - 5]}~{number}" if is_taken else name)
    return found
