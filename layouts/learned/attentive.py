"""One attention decoder, trained on a teacher's layouts (`generator`) or by reward (`policy`)."""

from collections import defaultdict
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

import nmn
from nmn import Examples, UsageError, Vocabulary
from nmn.errors import unknown_name
from nmn.models.model import Vocabularies
from nmn.models.question_encoder import QuestionEncoder
from nmn.models.strategy import module_words
from nmn.recipe import Choice, Even, Share
from nmn.syntax.layout import MAX_DEPTH
from nmn.syntax.tokens import FILLERS
from nmn.syntax.vocabulary import UNKNOWN

from .decoder import Decoder
from .frontier import GrammarTables
from .literals import out_of_reach
from .strategy import Learned


class Attentive(Learned):
    """The attention decoder, with the words that it may write and those that it may point at."""

    default_teacher: Choice | None = None
    top_down = False

    def __init__(
        self,
        grammar: nmn.Grammar,
        teacher: Choice | None = None,
        follow: bool = False,
        max_size: Annotated[int, Field(ge=1, le=MAX_DEPTH)] = 32,
        beam: PositiveInt = 1,
        point: Literal["never", "anywhere", "left-to-right"] = "anywhere",
        words: dict[str, list[str]] | None = None,
        embedding: PositiveInt = 32,
        hidden: Even = 64,
        layers: NonNegativeInt = 1,
        word_dropout: Share = 0.0,
        dropout: Share = 0.0,
    ) -> None:
        super().__init__(grammar, teacher or self.default_teacher, max_size, follow, beam)
        self.point, self.text_size, self.dropout = point, embedding, dropout
        self._skipped: frozenset[str] = frozenset()
        self._encoder_options = (embedding, hidden, layers, word_dropout)
        self._worded = [signature.name for signature in grammar.signatures if signature.literals]
        self.listed = {signature.name: list(signature.words) for signature in grammar.signatures if signature.words}
        for module, listed in (words or {}).items():
            if module not in self._worded:
                raise UsageError(f"layouts.words: {unknown_name('module with a literal', module, self._worded)}")
            for word in set(listed) - set(self.listed.get(module, listed)):
                raise UsageError(f"layouts.words.{module}: {unknown_name('word', word, self.listed[module])}")
            self.listed[module] = listed
        self._unpointed = set(self._worded if point == "never" else self.listed)

    def words(self, question: str) -> tuple[str, ...]:
        return tuple(word for word in super().words(question) if word not in self._skipped) or (UNKNOWN,)

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        """A module's 'written' words are those listed for it, and those of the teacher that can't be pointed at."""
        written = defaultdict(set, {module: set(words) for module, words in self.listed.items()})
        rare: dict[str, set[str]] = {}
        if self.teacher is None:
            given = {module: set(self.listed.get(module, questions)) - {UNKNOWN} for module in self._worded}
        else:
            layouts = self.taught(train)
            taught = module_words(layouts)
            given = {m: set(taught.get(f"words/{m}", [])) - {UNKNOWN} | written[m] for m in self._worded}
            common = module_words(layouts, self.min_count)
            rare = {name: set(words) - set(common[name]) for name, words in taught.items()}
            if self._unpointed != set(self._worded):
                questions_asked, lessons, _ = self._lessons(train.questions, layouts)
                for words, layout in zip(questions_asked, filter(None, lessons), strict=True):
                    for module, word in out_of_reach(layout, words, self._unpointed, self.point == "left-to-right"):
                        written[module].add(word)
        written.update({module: given[module] for module in self._unpointed})
        return {
            **{f"words/{m}": Vocabulary.of(own - rare.get(f"words/{m}", set())) for m, own in given.items() if own},
            **{f"written/{m}": Vocabulary(sorted(found)) for m, found in sorted(written.items()) if found},
            "written": Vocabulary.of(word for found in written.values() for word in found),
        }

    def build(self, vocabularies: Vocabularies) -> None:
        self._skipped = FILLERS.difference(vocabularies["questions"])
        names = [signature.name for signature in self.grammar.signatures]
        lists = [vocabularies.get(f"written/{name}", Vocabulary()) for name in names]
        written = vocabularies["written"]
        writes = np.array([[word in words for word in written] for words in lists])
        points = np.array([name not in self._unpointed for name in names])
        # A module that takes a literal is of no use if training gave it none.
        usable = np.array([name not in self._worded or f"words/{name}" in vocabularies for name in names])
        self.decoder = Decoder(
            self.grammar,
            QuestionEncoder(vocabularies["questions"], *self._encoder_options),
            GrammarTables(self.grammar, usable, self.max_size),
            written,
            writes,
            points,
            self.point == "left-to-right",
            self.dropout,
            self.top_down,
        )


@nmn.strategy("generator")
class Generator(Attentive):
    """An attention decoder, masked by the grammar and trained on the layouts of a teacher (gold unless set)."""

    objective = "clone"
    default_teacher = Choice(name="gold")


@nmn.strategy("policy")
class Policy(Attentive):
    """The same decoder trained by REINFORCE: from answers alone, or after a phase that clones a teacher."""

    objective = "reinforce"
