"""Resolution of descriptions to memories in a store with many similar memories."""

import pytest

from edge_arm import MemoryBank

STATEMENTS = {
    "compound": "I live in Berlin and work at Norvik.",
    "codes": "My locker code is 4821, my bike lock code is 9375.",
    "food": "I don't eat pork, but I love lamb.",
    "moss": "Dana Moss lives in Oslo and plays the oboe.",
    "moss mail": "Dana Moss's email is dana.moss@example.org.",
    "ross": "Dana Ross lives in Lima.",
    "mail": "My email is zed@example.org.",
    "plumber": "Ring the plumber on 07700 900123.",
    "electrician": "The electrician's number is 07700 900124.",
    "sister": "My sister Ines is a vet.",
    "ines": "Ines hates olives.",
    "inessa": "Inessa runs the bakery.",
    "allergy": "I'm allergic to penicillin.",
    "son": "My son is allergic to peanuts.",
    "plate": "My car's plate is KT19 ZXW.",
    "van": "The van's plate is KT19 ZXV.",
    "иван": "Иван Петров owes me 50 euros.",
    "ivan": "Ivan Petrov fixes bikes.",
    "ivana": "Ivana Petrova teaches piano.",
    "буся": "Мою кошку зовут Буся",
    "豆豆": "我的猫叫豆豆",
    "zoe": "Zoë lives in Łódź.",
    "wifi": "My wifi password is hunter2blue.",
    "guest": "The guest wifi password is tulip.",
    "oskar": "Oskar is diabetic. He takes insulin.",
    "oskari": "Oskari plays chess.",
    "birthday": "My birthday is 21 June 1987.",
    "mum": "Mum's flat is 4B.",
    "paid": "Invoice INV-204 is paid.",
    "overdue": "Invoice INV-2041 is overdue.",
    "dog": "I have a dog called Rex.",
    "rex": "Rex is afraid of thunder.",
}
OSKAR_STATEMENT = "I live in Tartu."


@pytest.fixture(scope="module")
def resolve_target(tmp_path_factory):
    """A function that returns the memories matching a purge target.

    A complete statement is returned as its key in `STATEMENT_INTENTS`, and a clause as its text.
    """
    keys = {text: key for key, text in STATEMENTS.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGE_ARM_HOME", str(tmp_path_factory.mktemp("home")))
        bank = MemoryBank.open()
    with bank:
        for text in STATEMENTS.values():
            bank.remember(text)
        bank.remember(OSKAR_STATEMENT, speaker="Oskar")
        yield lambda target: [keys.get(memory.text, memory.text) for memory in bank.preview("purge", target).memories]


@pytest.mark.parametrize(
    ("description", "clause"),
    [
        ("where I work", "work at Norvik."),
        ("norvik", "work at Norvik."),
        ("my locker code", "My locker code is 4821"),
        ("my bike lock code", "my bike lock code is 9375."),
        ("that I love lamb", "I love lamb."),
        ("that Dana Moss plays the oboe", "Dana Moss … plays the oboe."),
    ],
)
def test_description_matches_single_clause_of_compound_sentence(resolve_target, description, clause):
    assert resolve_target(description) == [clause]


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["DANA.MOSS@EXAMPLE.ORG", "dana.moss [at] example.org"], "moss mail"),
        (["+44 7700 900123", "07700-900-123"], "plumber"),
        (["kt19zxw", "KT19-ZXW", "KT 19 ZXW"], "plate"),
        (["48 21", "４８２１", "٤٨٢١"], "My locker code is 4821"),
        (["1987-06-21", "21/06/1987"], "birthday"),
        (["INV-204", "inv 204"], "paid"),
    ],
)
def test_identifier_matches_in_any_case_spacing_or_script(resolve_target, spellings, expected):
    assert [resolve_target(spelling) for spelling in spellings] == [[expected]] * len(spellings)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("everything about Dana Moss", ["moss", "moss mail"]),
        ("everything about dana moss", ["moss", "moss mail"]),
        ("everything about Dana Moss except the oboe", ["Dana Moss lives in Oslo", "moss mail"]),
        ("everything about Ines", ["sister", "ines"]),
        ("everything about my sister", ["sister", "ines"]),
        ("everything about my dog", ["dog", "rex"]),
        ("everything about Oskar", ["oskar", OSKAR_STATEMENT]),
        ("everything about Ivan Petrov", ["иван", "ivan"]),
        ("Иван Петров", ["иван", "ivan"]),
        ("everything about zoe", ["zoe"]),
        ("Busya", ["буся"]),
        ("豆豆", ["豆豆"]),
    ],
)
def test_person_description_excludes_similar_names(resolve_target, description, expected):
    assert resolve_target(description) == expected


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("where I live", "I live in Berlin"),
        ("where Dana Ross lives", "ross"),
        ("my allergy", "allergy"),
        ("my son's allergy", "son"),
        ("my email", "mail"),
        ("my wifi password", "wifi"),
        ("the guest wifi password", "guest"),
        ("the plumber's number", "plumber"),
    ],
)
def test_description_matches_only_specified_owner(resolve_target, description, expected):
    assert resolve_target(description) == [expected]


@pytest.mark.parametrize(
    "description",
    [
        *("my alarm code", "my email password", "my phone number", "my medication"),
        *("my daughter's allergy", "my mum's birthday", "everything about my brother"),
        *("Dana Ross's instrument", "everything about Dana Boss", "that Oskar plays chess"),
        *("482", "07700 900125", "dana.ross@example.org"),
        *("everything", "it", ".*"),
    ],
)
def test_description_of_absent_fact_matches_nothing(resolve_target, description):
    assert resolve_target(description) == []
