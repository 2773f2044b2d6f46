from . import analysis as analysis
from .catalog import registered as registered
from .comparison.compare import Comparison as Comparison, compare as compare
from .errors import LayoutError as LayoutError, ModuleError as ModuleError, UsageError as UsageError
from .evaluation.ask import Answer as Answer, ask as ask, layout as layout
from .evaluation.check import check as check
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.result import Result as Result, score as score
from .execution.batched import Execution as Execution
from .execution.maps import ImageMaps as ImageMaps, Maps as Maps
from .execution.module import Module as Module, WordTable as WordTable, module as module
from .execution.module_set import ModuleSet as ModuleSet, module_set as module_set
from .execution.reference import run_reference as run_reference
from .execution.trace import Chosen as Chosen, Patch as Patch, Step as Step
from .execution.values import (
    Attention as Attention,
    Image as Image,
    Label as Label,
    Masked as Masked,
    Raw as Raw,
    Text as Text,
    Word as Word,
)
from .importing.clevr import import_checkpoint as import_checkpoint
from .models.model import Batch as Batch, Model as Model, Prediction as Prediction, model as model
from .models.strategy import (
    FixedStrategy as FixedStrategy,
    Proposal as Proposal,
    Strategy as Strategy,
    strategy as strategy,
)
from .report.pages import answer_page as answer_page
from .run import Run as Run
from .syntax.grammar import Grammar as Grammar
from .syntax.layout import Layout as Layout
from .syntax.packed import Packed as Packed
from .syntax.signature import Fallible as Fallible
from .syntax.tokens import tokenize as tokenize
from .syntax.types import OneOf as OneOf, Type as Type, World as World
from .syntax.vocabulary import Vocabulary as Vocabulary
from .tasks.examples import Examples as Examples
from .tasks.generating import generate as generate
from .tasks.task import Task as Task, task as task
from .training.objective import Loss as Loss, Objective as Objective, objective as objective
from .training.train import train as train
from .vision.regions import Regions as Regions
from .vision.store_writing import features as features

__version__: str
