"""English for layouts about the Olympic games."""

import random
from typing import NamedTuple

from ...syntax.layout import Layout


class Phrases(NamedTuple):
    """Of one field. In each, | parts the choices and {} is what it is said of."""

    ask: str
    where: str
    noun: str
    greater: str = ""
    less: str = ""
    argmax: str = ""
    argmin: str = ""
    unit: str = ""  # after a number that is compared with


FIELDS = {
    "year": Phrases(
        "when was {}|in which year was {}",
        "in {}|held in {}",
        "year",
        "after {}|later than {}",
        "before {}|earlier than {}",
        "the latest game|the last game",
        "the earliest game|the first game",
    ),
    "city": Phrases("which city hosted {}|where was {}", "in {}|held in {}", "city"),
    "country": Phrases("which country hosted {}|what is the host country of {}", "hosted by {}", "host country"),
    "participants": Phrases(
        "how many people took part in {}|how many participants were in {}",
        "with {} participants",
        "number of participants",
        "with more participants than {}",
        "with fewer participants than {}",
        "the game with the most participants",
        "the game with the fewest participants",
    ),
    "medals": Phrases(
        "how many medals were won in {}|what is the medal count of {}",
        "with {} medals",
        "number of medals",
        "with more medals than {}",
        "with fewer medals than {}",
        "the game with the most medals",
        "the game with the fewest medals",
    ),
    "duration": Phrases(
        "how long was {}|what is the duration of {}",
        "that lasted {} days|of {} days",
        "duration",
        "longer than {}|that lasted longer than {}",
        "shorter than {}",
        "the longest game",
        "the shortest game",
        " days",
    ),
    "audience": Phrases(
        "how many people watched {}|how large was the audience of {}",
        "with an audience of {}|watched by {} people",
        "audience",
        "with a larger audience than {}",
        "with a smaller audience than {}",
        "the most watched game|the game with the largest audience",
        "the least watched game|the game with the smallest audience",
    ),
    "gdp": Phrases(
        "what is the gdp of the host of {}|how rich is the host of {}",
        "whose host has a gdp of {}",
        "host gdp",
        "with a richer host than {}|with a higher host gdp than {}",
        "with a poorer host than {}|with a lower host gdp than {}",
        "the game with the richest host|the game with the highest host gdp",
        "the game with the poorest host|the game with the lowest host gdp",
    ),
    "country size": Phrases(
        "how big is the country that hosted {}|what is the country size of {}",
        "with a country size of {}",
        "country size",
        "in a bigger country than {}",
        "in a smaller country than {}",
        "the game in the biggest country",
        "the game in the smallest country",
    ),
    "population": Phrases(
        "what is the population of the host of {}|how many people live in the country that hosted {}",
        "whose host has a population of {}",
        "host population",
        "with a larger host population than {}",
        "with a smaller host population than {}",
        "the game with the largest host population|the game with the most populous host",
        "the game with the smallest host population|the game with the least populous host",
    ),
}
NUMERIC = [field for field, phrases in FIELDS.items() if phrases.greater]


def question_for(layout: Layout, rng: random.Random) -> str:
    """A question for a whole layout. One that has no wording raises KeyError."""

    def say(choices: str, about: str = "") -> str:
        return rng.choice(choices.split("|")).format(about)

    def limits(rows: Layout) -> str:
        """What follows 'games'."""
        if rows.module == "rows":
            return ""
        phrases, (among, bound) = FIELDS[rows.literals[0]], rows.children
        said = bound.literals[0] if bound.module == "value" else game(bound.children[0])
        unit = phrases.unit * (bound.module == "value" and rows.module != "where")
        return f"{limits(among)} {say(phrases._asdict()[rows.module], said + unit)}"

    def game(rows: Layout) -> str:
        if rows.module not in ("argmax", "argmin"):
            return f"the game{limits(rows)}"
        best, among = say(getattr(FIELDS[rows.literals[0]], rows.module)), limits(rows.children[0])
        return f"{best} {say('among the games|of those|among those')}{among}" if among else best

    if layout.module == "count":
        return f"how many games are there{limits(layout.children[0])}?"
    if layout.module == "select":
        return say(FIELDS[layout.literals[0]].ask, game(layout.children[0])) + "?"
    relation, (cell, bound) = (
        {"above": "more than", "below": "less than", "equals": "equal to"}[layout.module],
        layout.children,
    )
    if cell.module == "count":
        return f"is the number of games{limits(cell.children[0])} {relation} {bound.literals[0]}?"
    return f"is the {FIELDS[cell.literals[0]].noun} of {game(cell.children[0])} {relation} {bound.literals[0]}?"
