"""The checkpoints of tbd-nets and clevr-iep."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..errors import UsageError, unknown_name
from ..files import PathLike, read_json
from ..recipe import Recipe
from ..run import METRICS, Run, make_model
from ..syntax.layout import Layout
from ..syntax.tokens import tokenize
from ..syntax.vocabulary import Vocabulary
from ..tasks.clevr.encoded_questions import SPECIAL_TOKENS, token_lists
from ..tasks.clevr.functions import ATTRIBUTES, FUNCTIONS, Function
from ..tasks.task import make_task
from ..vision.extraction import Extraction
from ..writing import check_free, write_text, writing_to
from .checkpoints import Layers, Weights, load_checkpoint

_TBD_VALUES = [value for attribute in ("color", "shape", "size", "material") for value in ATTRIBUTES[attribute]]
_TBD_ANSWERS = [*_TBD_VALUES, "no", "yes", *sorted(map(str, range(11)))]
_POOLS = {"none": 1, "maxpool2": 2, "maxpool4": 4}


@dataclass
class _Parts:
    """What a run is made of, as it is gathered. With no engine, a generator's programs run on scenes."""

    recipe: dict[str, Any] = field(default_factory=lambda: {"task": "clevr", "modules": {"set": "symbolic"}})
    sizes: dict[str, Any] = field(default_factory=dict)
    vocabularies: dict[str, Vocabulary] = field(default_factory=lambda: {"questions": Vocabulary.of([])})
    layers: dict[str, Weights] = field(default_factory=dict)


def import_checkpoint(
    kind: str, file: PathLike, out: PathLike, generator: PathLike | None = None, vocabulary: PathLike | None = None
) -> Run:
    """Make a run from a 'tbd' or 'iep' checkpoint, with the program `generator` in another file if there is one.

    `vocabulary` is clevr-iep's vocab.json, for checkpoints that don't hold theirs.
    """
    if kind not in ("tbd", "iep"):
        raise UsageError(unknown_name("kind of checkpoint", kind, ["tbd", "iep"]))
    path, folder, parts = Path(file), Path(out), _Parts()
    check_free(folder)
    checkpoint = load_checkpoint(path)
    parts.vocabularies["answers"] = Vocabulary(_TBD_ANSWERS)
    if kind == "tbd":
        _add_engine(parts, "tbd", Layers(checkpoint.get("state_dict", checkpoint), path), _tbd_layers, pool=2)
    elif checkpoint.get("execution_engine_state"):
        _add_iep_engine(parts, checkpoint, path, vocabulary)
    elif not checkpoint.get("program_generator_state"):
        raise UsageError(f"{path} has neither execution_engine_state nor program_generator_state; is it clevr-iep's?")
    if generator is not None:
        _add_generator(parts, load_checkpoint(Path(generator)), Path(generator), vocabulary)
    elif checkpoint.get("program_generator_state"):
        _add_generator(parts, checkpoint, path, vocabulary)

    recipe = Recipe.model_validate({"description": f"Imported from {path.name}.", "layouts": "gold", **parts.recipe})
    summary = {"imported_from": path.name, "steps": 0, "seconds": 0.0, "held_out_accuracy": None}
    pieces = (make_task(recipe.task), make_model(recipe), parts.vocabularies, parts.sizes)
    run = Run(folder, recipe, *pieces, 0, "", {}, torch.device("cpu"), summary)
    try:
        run.model.load_state_dict({f"{name}.{k}": v for name, layer in parts.layers.items() for k, v in layer.items()})
    except RuntimeError as error:
        raise UsageError(f"{path} doesn't fit the {kind} modules: {str(error).splitlines()[1].strip()}") from None
    with writing_to(folder):
        write_text(folder / METRICS, "")
        run.save()
    return run


def _tbd_layers(function: Function) -> dict[str, str]:
    """Our name for each layer of a function's module, and theirs."""
    if function.kind == "same":
        return {"to_mask": "conv"}
    if function.kind in ("scene", "unique", "intersect", "union"):
        return {}
    count = 5 if function.kind == "relate" else 2
    names = {f"layers.{n}": f"conv{n + 1}" for n in range(count)}
    if function.words:
        return names | {"to_mask": f"conv{count + 1}"}
    return names | {"projection": "projection"} if len(function.inputs) == 2 else names


def _iep_layers(function: Function) -> dict[str, str]:
    if len(function.inputs) == 2:
        return {"proj": "proj", "conv1": "res_block.conv1", "conv2": "res_block.conv2"}
    return {"conv1": "conv1", "conv2": "conv2"}


def _add_engine(
    parts: _Parts, name: str, layers: Layers, naming: Callable[[Function], dict[str, str]], pool: int
) -> None:
    stem, classifier = layers.take_numbered("stem"), layers.take_numbered("classifier")
    if [layer["weight"].ndim for layer in classifier] != [4, 2, 2]:
        raise UsageError(f"{layers.path}: only a classifier of one convolution and two linear layers can be imported")
    ours = {f"trunk.layers.{n}": layer for n, layer in enumerate(stem)}
    ours |= zip(("project", "hidden", "answer"), classifier, strict=True)
    parts.layers |= {f"library.set.{key}": layer for key, layer in ours.items()}
    for module, function in FUNCTIONS.items():
        for number, word in enumerate(function.words or [None]):
            token, key = Layout(module, (word,) if word else ()).call, f"{module}[{number if word else ''}]"
            parts.layers |= {
                f"library.calls.{key}.{a}": layers.take(f"{token}.{b}") for a, b in naming(function).items()
            }
    layers.finish(idle=SPECIAL_TOKENS)

    channels, depth = stem[0]["weight"].shape[:2]
    projection, (hidden, flattened) = len(classifier[0]["weight"]), classifier[1]["weight"].shape
    side = math.isqrt(flattened // projection) * pool
    shape = (14 if 14 // pool * pool == side else side,) * 2 + (depth,)
    parts.sizes = {"world_shape": list(shape), "extraction": Extraction.assumed(shape).model_dump(mode="json")}
    sizes = {"channels": channels, "stem_layers": len(stem), "projection": projection, "pool": pool, "hidden": hidden}
    parts.recipe |= {"task": {"name": "clevr", "world": "features"}, "modules": {"set": name, **sizes}}
    parts.recipe["eval_batch_size"] = 256


def _add_iep_engine(parts: _Parts, checkpoint: Mapping[str, Any], path: Path, vocabulary: PathLike | None) -> None:
    settings = checkpoint.get("execution_engine_kwargs") or {}
    pool = settings.get("classifier_downsample", "maxpool2")
    if not settings.get("module_residual", True) or pool not in _POOLS:
        raise UsageError(f"{path}: only an engine with residual modules and the usual pooling can be imported")
    _add_engine(parts, "iep", Layers(checkpoint["execution_engine_state"], path), _iep_layers, _POOLS[pool])
    # Its first outputs stand for the special tokens, which are no answers.
    parts.vocabularies["answers"] = Vocabulary(_tokens(checkpoint, path, vocabulary)["answer"][len(SPECIAL_TOKENS) :])
    answer = parts.layers["library.set.answer"]
    answer |= {part: tensor[len(SPECIAL_TOKENS) :] for part, tensor in answer.items()}


def _add_generator(parts: _Parts, checkpoint: Mapping[str, Any], path: Path, vocabulary: PathLike | None) -> None:
    if not checkpoint.get("program_generator_state"):
        raise UsageError(f"{path} has no program_generator_state; give a program generator's checkpoint")
    layers, tokens = Layers(checkpoint["program_generator_state"], path), _tokens(checkpoint, path, vocabulary)
    names = ("encoder_embed", "encoder_rnn", "decoder_embed", "decoder_rnn", "decoder_linear")
    found = {name: layers.take(name) for name in names}
    layers.finish()
    for name, kind in (("encoder_embed", "question"), ("decoder_embed", "program")):
        if len(found[name]["weight"]) != len(tokens[kind]):
            counts = f"{len(found[name]['weight'])} {kind} tokens, but the vocabulary has {len(tokens[kind])}"
            raise UsageError(f"{path} was trained with {counts}; name its own with --vocabulary")
    parts.layers |= {f"strategy.decoder.{name}": layer for name, layer in found.items()}
    parts.vocabularies |= {
        "seq2seq/words": Vocabulary(tokens["question"]),
        "seq2seq/calls": Vocabulary(tokens["program"]),
    }
    parts.vocabularies["questions"] = Vocabulary.of(_known_words(tokens["question"]))
    sizes = {
        "embedding": found["encoder_embed"]["weight"].shape[1],
        "hidden": found["decoder_linear"]["weight"].shape[1],
    }
    parts.recipe["layouts"] = {"name": "seq2seq", "layers": len(found["encoder_rnn"]) // 4, **sizes}


def _known_words(tokens: list[str]) -> list[str]:
    """The same words as our tokeniser gives them, for telling users which of theirs are new."""
    return [*(word.lower() for word in tokens[len(SPECIAL_TOKENS) :]), *tokenize("left of, right of, in front of")]


def _tokens(checkpoint: Mapping[str, Any], path: Path, vocabulary: PathLike | None) -> dict[str, list[str]]:
    if vocabulary is not None:
        return token_lists(read_json(Path(vocabulary)), Path(vocabulary))
    stored = checkpoint.get("vocab") or (checkpoint.get("execution_engine_kwargs") or {}).get("vocab")
    if stored is None:
        raise UsageError(f"{path} holds no vocabulary; add --vocabulary vocab.json")
    return token_lists(stored, path)
