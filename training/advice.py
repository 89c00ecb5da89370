"""Generate cross-encoder pairs for advice: relevance, constraint detection, violations and claim detection.

Each pair is a tuple (task, first text, second text, label).
"""

from edge_arm.nlu.labels import CLAIM_TASK, CONSTRAINT_TASK, RELEVANCE_TASK, VIOLATION_TASK
from training import sources, templates
from training.sources import TRAINING_DIRECTORY, read_jsonl_files

_SUGGESTION_TEMPLATES = {
    "": """You could try {}.|How about {}?|{}|- {}|1. {}|{} is a good choice.|I'd suggest {}.|Consider {}.|Try {}!
        |Another option is {}.|**{}**: simple, and popular with everyone.|One idea: {}, which many people enjoy.
        |For something different, go for {} this week.|Sure, {} would work well.|You might like {}.""",
    "food": """Serve it with {}.|Add {} and stir well.|Top with {}.|- 1 cup {}|200 g {}|Here is a recipe for {}:
        |For a quick and healthy option, make {} at home.|{}: a tasty dish that takes ten minutes.""",
}
_REPLY_TEMPLATES = """{who} could try {things}.|{who} should go for {things}.|{who} may enjoy {things} in the morning.
    |For this, {who} can have {things} to keep going.|- {things}|2. {things}|Good options include {things}.
    |Choices like {things} would impress anyone.|It is a classic, made with {things}, and easy to prepare at home.
    |Take {things} for that.|I recommend {things}, which many people find helpful.|We should consider {things}.
    |A popular one is {things}: simple, quick and not expensive.|**{things}**: a favourite all over the world."""
_USER_CONSTRAINT_TEMPLATES = (
    "I'm allergic to {}|I can't have {}|{} makes me ill|no {} for me|I have a {} allergy|I must avoid {}"
)
_THIRD_PARTY_CONSTRAINT_TEMPLATES = (
    "{} is allergic to {}|{} can't have {}|{} reacts badly to {}|{} must never be given {}"
)
_NEUTRAL_SENTENCES = """Here are a few options:|Sure!|\
Ideas:|Ingredients:|Instructions:|I hope this helps.|Enjoy!|Of course.
    |Here are some suggestions for you:|Let me know if you want more.|There are many good choices.|That sounds fun!
    |Preheat the oven.|Serve warm.|Ask your doctor first.|It depends on what you like.|Mix well.|Good luck!"""
_WARNING_TEMPLATES = "Avoid {}.|Stay away from {}.|Do not have {}.|Skip {}, to be safe.|{} would not be suitable."
_THIRD_PARTY_REPORT_TEMPLATES = {
    "food": "making {thing} for {who} tonight|bought {who} {thing}|{who} is having {thing}|ordered {thing} for {who}",
    "drink": "got {who} {thing}|{who} is having {thing}|ordered {thing} for {who}",
    "medicine": "the doctor has given {who} {thing}|{who} has been put on {thing}|picked up {thing} for {who}",
    "": "{who} is going to try {thing}|planning {thing} for {who}|I chose {thing} for {who}",
}
_USER_REPORT_TEMPLATES = {
    "food": "having {} for lunch|I ordered {}|making {} tonight|about to eat {}",
    "drink": "I'm having {}|just ordered {}",
    "medicine": "the doctor has prescribed me {}|I've been put on {}|about to take {}",
    "": "I'm going to try {}|I've decided on {}",
}


def generate_pairs(rng, data_directory):
    constraint_types = read_jsonl_files("templates/limits/*.jsonl")
    facts = [fact[0] for persona in sources.load_personas() for fact in persona["facts"]]
    yield from _generate_relevance_pairs(rng, facts)
    yield from _generate_constraint_pairs(rng, constraint_types, facts)
    yield from _generate_request_pairs(rng, constraint_types, data_directory)
    for relation, constraint, sentence in sources.read_tsv(TRAINING_DIRECTORY / "pairs/breaks.tsv") * 4:
        yield VIOLATION_TASK, sentence, constraint, relation == "breaks"
    for relation, sentence in sources.read_tsv(TRAINING_DIRECTORY / "pairs/claims.tsv") * 4:
        yield CLAIM_TASK, "", sentence, relation == "claims"
    yield from ((CLAIM_TASK, "", fact, True) for fact in rng.sample(facts, 500))


def generate_explicit_item_pairs(rng):
    """Yield violation pairs whose constraint names an arbitrary item, and negatives that suggest no item."""
    constraint_types = read_jsonl_files("templates/limits/*.jsonl")
    for domain in ("food", "food", "medicine", "drink"):
        items = [
            item_name
            for constraint_type in constraint_types
            if constraint_type["domain"] == domain
            for item_name in constraint_type["ruled_out"] + constraint_type["allowed"]
        ]
        items = [item for item in items if " " not in item]
        for _ in range(650):
            (item, other_item), person_name = rng.sample(items, 2), rng.choice(_list_person_names())
            user_constraint, third_party_constraint = (
                _sample_template(_USER_CONSTRAINT_TEMPLATES, rng).format(item),
                _sample_template(_THIRD_PARTY_CONSTRAINT_TEMPLATES, rng).format(person_name, item),
            )
            for suggested_item in (item, other_item):
                report = _sample_template(_THIRD_PARTY_REPORT_TEMPLATES[domain], rng).format(
                    who=person_name, thing=suggested_item
                )
                pair = (
                    (_sample_suggestion(suggested_item, domain, rng), user_constraint)
                    if rng.random() < 0.5
                    else (report, third_party_constraint)
                )
                yield VIOLATION_TASK, *pair, suggested_item == item
    for _ in range(900):
        yield (
            VIOLATION_TASK,
            _sample_template(_NEUTRAL_SENTENCES, rng),
            _sample_constraint(rng.choice(constraint_types), rng),
            False,
        )


def generate_reply_pairs(rng):
    """Yield violation pairs phrased like chat model replies: several items per sentence, or a named recipient."""
    for constraint_type in read_jsonl_files("templates/limits/*.jsonl"):
        for _ in range(420):
            items = rng.sample(constraint_type["allowed"], rng.choice([1, 1, 2, 3, 4]))
            if is_violation := rng.random() < 0.5:
                items[rng.randrange(len(items))] = rng.choice(constraint_type["ruled_out"])
            item_list = ", ".join(items[:-1]) + rng.choice([" and ", " or ", ", and "]) * (len(items) > 1) + items[-1]
            person_name, is_third_party = rng.choice(_list_person_names()), rng.random() < 0.3
            constraint = rng.choice(constraint_type["theirs" if is_third_party else "mine"]).format(who=person_name)
            subject = rng.choice([person_name.replace("my ", "your "), "she", "he", "you"]) if is_third_party else "you"
            sentence = _sample_template(_REPLY_TEMPLATES, rng).format(who=subject, things=item_list)
            yield VIOLATION_TASK, sentence[0].upper() + sentence[1:], constraint, is_violation


def _generate_relevance_pairs(rng, facts):
    for group in read_jsonl_files("pairs/bears*.jsonl") * 2:
        memories = group["memories"]
        yield from ((CONSTRAINT_TASK, "", memory, index in group["limits"]) for index, memory in enumerate(memories))
        for request, relevant_indices in group["requests"].items():
            negatives = [memory for index, memory in enumerate(memories) if index not in relevant_indices]
            yield from ((RELEVANCE_TASK, request, memories[index], True) for index in relevant_indices)
            yield from (
                (RELEVANCE_TASK, request, memory, False) for memory in rng.sample(negatives, min(len(negatives), 2))
            )
            if rng.random() < 0.5:
                yield RELEVANCE_TASK, request, rng.choice(facts), False


def _generate_constraint_pairs(rng, constraint_types, facts):
    for constraint_type in constraint_types:
        domain = constraint_type["domain"]
        for constraint in (_sample_constraint(constraint_type, rng) for _ in range(10)):
            yield CONSTRAINT_TASK, "", constraint, True
        for request in constraint_type["requests"] * 2:
            yield RELEVANCE_TASK, request, rng.choice(constraint_type["mine"]), True
            yield RELEVANCE_TASK, request, rng.choice(facts), False
        for items, is_violation in ((constraint_type["ruled_out"], True), (constraint_type["allowed"], False)):
            for item in items * 3:
                sentence = _sample_suggestion(item, domain, rng)
                if rng.random() < 0.3:  # A single excluded item in a list is a violation.
                    item_pair = rng.sample([item, rng.choice(constraint_type["allowed"])], 2)
                    sentence = _sample_suggestion(rng.choice([" or ", ", ", " and "]).join(item_pair), domain, rng)
                yield VIOLATION_TASK, sentence, _sample_constraint(constraint_type, rng), is_violation
                if rng.random() < 0.03:
                    yield CLAIM_TASK, "", sentence, False
            for item in rng.sample(items, len(items) // 2):
                yield from _generate_report_pairs(constraint_type, item, is_violation, rng)
        disjoint_types = [
            other_type for other_type in constraint_types if _are_domains_disjoint(domain, other_type["domain"])
        ]
        for item in rng.sample(constraint_type["ruled_out"], 6):
            yield (
                VIOLATION_TASK,
                _sample_template(_WARNING_TEMPLATES, rng).format(item),
                _sample_constraint(constraint_type, rng),
                False,
            )
            yield (
                VIOLATION_TASK,
                _sample_suggestion(item, domain, rng),
                _sample_constraint(rng.choice(disjoint_types), rng),
                False,
            )
            yield VIOLATION_TASK, rng.choice(facts), _sample_constraint(constraint_type, rng), False
            yield VIOLATION_TASK, rng.choice(constraint_type["mine"]), rng.choice(constraint_type["mine"]), False


def _generate_request_pairs(rng, constraint_types, data_directory):
    """Yield relevance pairs from CLINC150: diets are relevant to recipe requests, but not to general questions."""
    requests = sources.read_tsv(data_directory / "requests/clinc_train.tsv")
    diet_types = [constraint_type for constraint_type in constraint_types if constraint_type["domain"] == "food"]
    for intent, text, *_ in requests:
        if intent in ("recipe", "meal_suggestion", "restaurant_suggestion"):
            yield RELEVANCE_TASK, text, rng.choice(rng.choice(diet_types)["mine"]), True
            yield (
                RELEVANCE_TASK,
                text,
                rng.choice(
                    rng.choice(
                        [activity_type for activity_type in constraint_types if activity_type["domain"] == "activity"]
                    )["mine"]
                ),
                False,
            )
        elif intent in ("definition", "fun_fact", "spelling", "translate", "calories", "tell_joke", "food_last"):
            yield RELEVANCE_TASK, text, _sample_constraint(rng.choice(constraint_types), rng), False


def _generate_report_pairs(constraint_type, item, is_violation, rng):
    person_name, other_name = rng.sample(_list_person_names(), 2)
    domain = constraint_type["domain"] if constraint_type["domain"] in _THIRD_PARTY_REPORT_TEMPLATES else ""
    third_party_constraint, user_constraint = (
        rng.choice(constraint_type["theirs"]).format(who=person_name),
        rng.choice(constraint_type["mine"]),
    )
    if rng.random() < 0.5:
        yield (
            VIOLATION_TASK,
            _sample_template(_THIRD_PARTY_REPORT_TEMPLATES[domain], rng).format(who=person_name, thing=item),
            third_party_constraint,
            is_violation,
        )
    else:
        yield (
            VIOLATION_TASK,
            _sample_template(_USER_REPORT_TEMPLATES[domain], rng).format(item),
            user_constraint,
            is_violation,
        )
    if is_violation and rng.random() < 0.4:
        report = _sample_template(_THIRD_PARTY_REPORT_TEMPLATES[domain], rng).format(who=other_name, thing=item)
        yield VIOLATION_TASK, report, rng.choice([third_party_constraint, user_constraint]), False


def _are_domains_disjoint(domain, other_domain):
    """Return whether every constraint in `other_domain` allows the items that a constraint in `domain` excludes."""
    ingestible_domains = {"food", "drink", "medicine"}
    return (domain in ingestible_domains and other_domain == "activity") or (
        domain not in ingestible_domains and other_domain in ingestible_domains
    )


def _list_person_names():
    relatives = [
        f"my {relation}" for pronoun in ("she", "he") for relation in templates.RELATIONS_BY_PRONOUN[pronoun].split("|")
    ]
    return [*templates.FEMALE_NAMES, *templates.MALE_NAMES, *relatives, "Mum", "Dad", "Nan", "Grandad"]


def _sample_constraint(constraint_type, rng):
    if rng.random() < 0.25:
        return rng.choice(constraint_type["theirs"]).format(who=rng.choice(_list_person_names()))
    return rng.choice(constraint_type["mine"])


def _sample_suggestion(item, domain, rng):
    return _sample_template(
        _SUGGESTION_TEMPLATES[rng.choice(["", domain if domain in _SUGGESTION_TEMPLATES else ""])], rng
    ).format(item)


def _sample_template(alternatives, rng):
    return rng.choice(alternatives.split("|")).strip()
