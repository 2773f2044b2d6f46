"""The dataset's own layouts."""

from collections.abc import Sequence

import nmn


@nmn.strategy("gold")
class Gold(nmn.FixedStrategy):
    """The layouts that come with the dataset: the ceiling for the other strategies."""

    reads_gold = learns_from_gold = True
    answers_new_questions = False

    def write(self, examples: nmn.Examples) -> Sequence[nmn.Layout | None]:
        if examples.layouts is None:
            raise nmn.UsageError(
                f"{examples.name} has no gold layouts; use others, as with --layouts parse or --layouts file:PATH"
            )
        return examples.layouts
