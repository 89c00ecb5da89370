"""Scan file contents and names for a value. This module shares no code with the product."""

import re

_SEPARATOR_PATTERN = rb"[\s\-._,'()/@]{0,2}"


def find_files_with_value(directory, value, allowed_texts=()):
    """Return the files under `directory` whose content or name contains `value`.

    Case and spacing are ignored, as are occurrences inside `allowed_texts`.
    """
    characters = re.sub(r"[^a-z0-9]", "", value.lower())
    pattern = _SEPARATOR_PATTERN.join(character.encode() for character in characters)
    # Short digit sequences occur by coincidence in timestamps and other numbers.
    if characters.isdigit() and len(characters) < 7:
        pattern = rb"(?<!\d)(?<!\d\.)" + rb"[ -]?".join(digit.encode() for digit in characters) + rb"(?!\d)"
    matching_paths = []
    for path in sorted(path for path in directory.rglob("*") if path.is_file()):
        data = bytes(path.relative_to(directory)) + b"\0" + path.read_bytes()
        for text in allowed_texts:
            data = data.replace(text.encode(), b"\0")
        if re.search(pattern, data.lower()):
            matching_paths.append(path.relative_to(directory))
    return matching_paths
