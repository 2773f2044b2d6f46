"""Which words fall under which: a sofa is furniture, and red is a color.

GQA's programs rely on an ontology that is not among its files. Ours is some everyday English, and what the training
questions give away: if "what furniture is it?" is answered "sofa", a sofa is furniture.
"""

from collections import defaultdict

import numpy as np

from ...syntax.layout import Layout
from ...syntax.vocabulary import distinct
from ..examples import Examples
from .names import singular
from .programs import ANY

# A space parts the words, and an underscore stands for a space within one.
_KINDS = {
    "color": "beige black blond blue brown brunette cream_colored dark dark_blue dark_brown gold gray green khaki"
    " light_blue light_brown maroon orange pink purple red silver tan teal white yellow",
    "material": "aluminum asphalt bamboo brass brick bronze cardboard ceramic chrome cloth cobblestone concrete copper"
    " cotton denim glass granite iron lace leather marble mesh metal paper plastic porcelain rubber stainless_steel"
    " steel stone straw tin wicker wire wood wool",
    "shape": "octagonal rectangular round square triangular",
    "size": "giant huge large little small tiny",
    "pose": "crouching jumping lying running sitting standing walking",
    "activity": "cooking drinking driving eating looking_down looking_up playing posing reading resting sleeping"
    " staring talking waiting",
    "sportActivity": "riding skateboarding skating skiing snowboarding surfing swimming",
    "pattern": "checkered dotted striped",
    "weather": "clear cloudless cloudy foggy overcast partly_cloudy rainy stormy sunny",
    "height": "short tall",
    "length": "long short",
    "width": "narrow wide",
    "thickness": "thick thin",
    "depth": "deep shallow",
    "weight": "heavy light",
    "hardness": "hard soft",
    "cleanliness": "clean dirty",
    "age": "old young",
    "gender": "female male",
}
_MALE, _FEMALE = "boy businessman father fireman gentleman guy man policeman", "bride girl lady mother waitress woman"
_PEOPLE = (
    f"{_MALE} {_FEMALE} athlete baby batter biker catcher chef child couple crowd customer cyclist driver kid officer"
    " passenger pedestrian pitcher player rider skateboarder skater skier snowboarder spectator student surfer tourist"
    " umpire worker"
)
_NAMES = {
    **dict.fromkeys(["male", "he"], _MALE),
    **dict.fromkeys(["female", "she"], _FEMALE),
    **dict.fromkeys(["person", "they"], _PEOPLE),
    "animal": "bear bird bull calf cat chicken cow deer dog donkey duck elephant fish giraffe goat goose horse kitten"
    " lamb lion monkey owl parrot pig pigeon pony puppy rabbit rhino seagull sheep swan zebra",
    "furniture": "armchair bed bookcase bookshelf cabinet chair closet couch cupboard desk drawer dresser nightstand"
    " ottoman shelf sofa table wardrobe",
    "vehicle": "ambulance bicycle bike bus car cart jeep locomotive minivan motorcycle scooter suv taxi tractor"
    " trailer train truck van wagon",
    "aircraft": "airplane helicopter jet",
    "watercraft": "boat canoe sailboat ship yacht",
    "clothing": "blouse cap coat dress glove hat jacket jean jersey pant robe scarf shirt shorts skirt sock suit"
    " sweater sweatshirt t-shirt tank_top uniform vest wetsuit",
    "device": "camera computer controller headphone keyboard laptop microphone monitor mouse phone printer radio"
    " remote_control screen speaker television",
    "appliance": "blender coffee_maker dishwasher microwave oven refrigerator stove toaster",
    "fruit": "apple banana berry blueberry cherry grape lemon lime mango melon orange peach pear pineapple strawberry",
    "vegetable": "asparagus bean broccoli cabbage carrot celery cucumber lettuce onion pepper potato spinach tomato",
    "meat": "bacon beef chicken ham pepperoni pork sausage steak",
    "food": "bread burger cake cheese cookie donut egg fry hot_dog pasta pie pizza rice salad sandwich soup",
    "place": "airport bathroom beach bedroom city farm field forest kitchen lake living_room ocean office park"
    " parking_lot restaurant road sidewalk station street yard zoo",
}
_NAMING = ("select", "relate_subject", "relate_object", "relate_same")


def concepts_in(train: Examples) -> dict[str, dict[str, list[str]]]:
    """The values of each of the 'kinds' of attribute, and the things under each of the general 'names'."""
    kinds, names = (
        defaultdict(set, {key: {word.replace("_", " ") for word in words.split()} for key, words in known.items()})
        for known in (_KINDS, _NAMES)
    )
    if train.gold and train.answers:
        for module, words, _ in (train.gold.calls[token] for token in train.gold.used()):
            if module in ("filter", "exclude", "verify", "choose") and words[0] not in (ANY, "name"):
                kinds[words[0]].update(words[1:])
        places = distinct(zip(train.gold.keys(), train.answers, strict=True))[1]
        for row in np.unique(places, return_index=True)[1].tolist():
            layout, answer = train.gold[row], train.answers[row]
            if layout and layout.module in ("query", "choose") and layout.literals[0] in ("name", "place"):
                names[layout.literals[0] if layout.literals[0] == "place" else _name_of(layout)].add(singular(answer))
            elif layout and layout.module == "query":
                kinds[layout.literals[0]].add(answer)
    return {
        group: {key: sorted(words) for key, words in sorted(found.items())}
        for group, found in (("kinds", kinds), ("names", names))
    }


def _name_of(layout: Layout) -> str:
    """What a question calls the thing that it asks about."""
    return next((singular(node.literals[-1]) for _, node in layout.walk() if node.module in _NAMING), ANY)
