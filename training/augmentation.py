"""Augment training text by removing punctuation or adding typos."""

import re

_PUNCTUATION_PATTERN = re.compile(r"[.,;:!?]+(?=\s|$)|['’]")
_INFORMAL_SPELLINGS = {
    "you": "u",
    "your": "ur",
    "and": "n",
    "please": "pls",
    "what": "wat",
    "with": "w",
    "about": "abt",
}
_INFORMAL_SPELLINGS |= {
    "when": "wen",
    "where": "wher",
    "does": "dose",
    "have": "av",
    "are": "r",
    "today": "2day",
    "the": "teh",
}


def remove_punctuation(text):
    return _PUNCTUATION_PATTERN.sub("", text)


def add_typos(text, rng, typo_rate=0.12):
    def mutate_word(match):
        word = match[0]
        if rng.random() > typo_rate:
            return word
        if word.lower() in _INFORMAL_SPELLINGS or len(word) < 4:
            return _INFORMAL_SPELLINGS.get(word.lower(), word)
        index = rng.randrange(1, len(word) - 1)
        return (
            word[:index]
            + rng.choice([word[index + 1] + word[index], word[index + 1], word[index] * 2 + word[index + 1]])
            + word[index + 2 :]
        )

    return re.sub("[a-zA-Z]+", mutate_word, text)
