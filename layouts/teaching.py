"""What strategies with a teacher share."""

import nmn
from nmn import Batch, Examples, FixedStrategy, Proposal, UsageError
from nmn.models.strategy import fixed_strategy
from nmn.recipe import Choice
from nmn.syntax.column import LayoutColumn


class Taught(nmn.Strategy):
    """A strategy that can be made to write the layouts of a fixed one."""

    def __init__(self, grammar: nmn.Grammar, teacher: Choice | None) -> None:
        super().__init__(grammar)
        self.teacher = None if teacher is None else fixed_strategy(teacher, grammar, "layouts.teacher")
        self.learns_from_gold = self.teacher is not None and self.teacher.reads_gold

    def imitate(self, batch: Batch) -> Proposal:
        return self.written_by(self._teacher(), batch.examples)

    def taught(self, train: Examples) -> LayoutColumn:
        """The teacher's layout for each training example, or None."""
        if not self.learns_from_gold:  # which may be few, by design
            self._teacher().prepare(train)
        layouts = self._teacher().layouts(train)[0]
        if (size := layouts.sizes.max()) > self.max_size:
            longest = layouts[layouts.sizes.argmax()]
            raise UsageError(f"layout '{longest}' has {size} nodes; raise layouts.max_size to fit it")
        return layouts

    def _teacher(self) -> FixedStrategy:
        if self.teacher is None:
            raise UsageError("there are no layouts to imitate; set layouts.teacher, to gold for instance")
        return self.teacher
