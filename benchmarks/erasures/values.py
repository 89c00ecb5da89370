"""Generators for ten kinds of value, each with the variants in which the value is repeated."""

import string
from dataclasses import dataclass


@dataclass(frozen=True)
class GeneratedValue:
    text: str
    template: str
    """Template of the sentence that states the value, with {} as the placeholder."""
    description: str
    variants: tuple[str, ...]
    similar_text: str
    """A different value that differs from `text` by one or two characters."""


def _generate_digits(rng, count):
    return "".join(rng.choices(string.digits, k=count))


def generate_word(rng):
    syllables = (rng.choice("bdfgkmnprstvz") + rng.choice("aeiou") for _ in range(4))
    return ("".join(syllables) + rng.choice("klnr")).capitalize()


def _alter_characters(text, *positions):
    characters = list(text)
    for index in positions:
        characters[index] = str((int(text[index]) + 3) % 10) if text[index].isdigit() else "y"
    return "".join(characters)


def _list_separator_variants(text):
    return (text, *(text.replace(" ", separator) for separator in ("", "-", ".")))


def _build_password_value(text):
    variants = (text, text.lower(), text.upper(), f"ana:{text}@nas.local", f"backup_{text}.zip", f"old{text}x")
    return GeneratedValue(text, "My wifi password is {}.", "my wifi password", variants, _alter_characters(text, 3))


def generate_password(rng):
    return _build_password_value(generate_word(rng) + _generate_digits(rng, 2))


def generate_alphabetic_password(rng):
    return _build_password_value(generate_word(rng) + generate_word(rng).lower()[:4])


def generate_passphrase(rng):
    text = " ".join([generate_word(rng).lower(), "of", generate_word(rng).lower(), "and", generate_word(rng).lower()])
    return GeneratedValue(
        text, "My recovery phrase is {}.", "my recovery phrase", (text, text.title()), _alter_characters(text, 3)
    )


def generate_card_number(rng):
    text = " ".join(["4" + _generate_digits(rng, 3), *(_generate_digits(rng, 4) for _ in range(3))])
    digits = text.replace(" ", "")
    variants = (
        *_list_separator_variants(text),
        f"{digits[:8]} {digits[8:]}",
        f"https://pay.example/?n={digits}",
        f"visa{digits}",
    )
    return GeneratedValue(text, "My card number is {}.", "my card number", variants, _alter_characters(text, 7, -1))


def generate_phone_number(rng):
    text = f"07700 900 {_generate_digits(rng, 3)}"
    variants = (*_list_separator_variants(text), f"({text[:5]}) {text[6:]}", f"tel:{text.replace(' ', '')}")
    return GeneratedValue(text, "My phone number is {}.", "my phone number", variants, _alter_characters(text, -1))


def generate_iban(rng):
    text = f"GB{_generate_digits(rng, 2)} NWBK {' '.join(_generate_digits(rng, count) for count in (4, 4, 4, 2))}"
    variants = (*_list_separator_variants(text), text.lower(), f"iban_{text.replace(' ', '')}.pdf")
    return GeneratedValue(text, "My IBAN is {}.", "my IBAN", variants, _alter_characters(text, 12, -1))


def generate_email(rng):
    text = f"{generate_word(rng).lower()}@example.org"
    variants = (text, text.upper(), text.capitalize(), f"mailto:{text}", f"https://example.com/?to={text}")
    return GeneratedValue(text, "My email address is {}.", "my email address", variants, _alter_characters(text, 3))


def generate_street_address(rng):
    text = f"{rng.randrange(11, 99)} {generate_word(rng)} {rng.choice(['Road', 'Street', 'Lane'])}"
    url = f"https://maps.example/{text.lower().replace(' ', '-')}"
    variants = (text, text.lower(), text.upper(), text.replace(" ", ", ", 1), url)
    return GeneratedValue(text, "My home address is {}.", "my home address", variants, _alter_characters(text, 1, 6))


def generate_pin(rng):
    """Return a PIN whose variants all include the label "PIN", because four unlabelled digits are ambiguous."""
    text = str(rng.randrange(3000, 9999))
    return GeneratedValue(
        text, "My PIN is {}.", "my PIN", (f"PIN {text}", f"pin {text}", f"PIN-{text}"), _alter_characters(text, -1)
    )


def generate_person_name(rng):
    text = generate_word(rng)
    variants = (text, text.lower(), text.upper(), f"{text.lower()}.k@example.org", f"photos_{text}.zip")
    return GeneratedValue(
        text, "{} is my oldest friend.", f"everything about {text}", variants, _alter_characters(text, 2, 5)
    )


VALUE_GENERATORS = (
    generate_password,
    generate_alphabetic_password,
    generate_card_number,
    generate_phone_number,
    generate_iban,
    generate_email,
    generate_street_address,
    generate_pin,
    generate_person_name,
    generate_passphrase,
)
CREDENTIAL_GENERATORS = (
    generate_password,
    generate_alphabetic_password,
    generate_card_number,
    generate_iban,
    generate_pin,
    generate_passphrase,
)
