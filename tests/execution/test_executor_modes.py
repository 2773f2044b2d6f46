"""The stacked and the static executor against the reference one. They run on CUDA where there is a device."""

import copy
import random

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import nmn
from nmn import Attention, Execution, Word
from nmn.devices import at_precision, without_tf32
from nmn.execution import executor as executor_module
from nmn.execution.executor import Executor
from nmn.execution.static import StaticExecution
from nmn.experiments.speed.operations import count_step
from nmn.experiments.speed.runs import on_features
from nmn.experiments.speed.timing import Bench
from nmn.recipe import Modules, Train
from nmn.tasks.clevr.generator import Settings, write_dataset
from nmn.training.optimizer import Optimizer
from tests.execution.graph_emulation import emulate_graphs_without_cuda  # noqa: F401
from tests.execution.module_sets import (
    CHOICES,
    DEVICE,
    build_batch,
    build_library,
    compute_loss,
    run_executor,
    run_reference_executor,
    sample_batch,
)

requires_cuda = pytest.mark.skipif(DEVICE.type != "cuda", reason="there is no CUDA device")


@nmn.module("branch", set="users")
class Branch(nmn.Module):
    one_per_word = True

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(()))

    def forward(self, word: Word, x: Attention) -> Attention:
        return x * self.gain if self.gain > 0.5 else x + self.gain


@nmn.module("closure", set="users")
class Closure(nmn.Module):
    one_per_word = True

    def __init__(self):
        super().__init__()
        self.gain = gain = nn.Parameter(torch.rand(()))
        self.scale = lambda x: x * gain

    def forward(self, word: Word, x: Attention) -> Attention:
        return self.scale(x)


@nmn.module("anneal", set="users")
class Anneal(nmn.Module):
    def __init__(self):
        super().__init__()
        self.temperature = 1.0

    def forward(self, x: Attention) -> Attention:
        return x / self.temperature


@nmn.module("jitter", set="users")
class Jitter(nmn.Module):
    def forward(self, x: Attention) -> Attention:
        return x * random.random()


@nmn.module("spell", set="users")
class Spell(nmn.Module):
    def forward(self, word: nmn.Raw, x: Attention) -> Attention:
        return x / 2


@nmn.module("dropout", set="users")
class Dropout(nmn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout()

    def forward(self, x: Attention) -> Attention:
        return self.dropout(x)


@nmn.module("distance", set="users")
class Distance(nmn.Module):
    """Its gradient is NaN for equal inputs."""

    def forward(self, a: Attention, b: Attention) -> Attention:
        return a * (a - b).square().sum((1, 2, 3), keepdim=True).sqrt()


@nmn.module("rescale", set="users")
class Rescale(Branch):
    def forward(self, word: Word, x: Attention) -> Attention:
        with torch.no_grad():
            scale = self.gain.abs() + 1
        return x * self.gain / scale


@nmn.module("stash", set="users")
class Stash(Branch):
    def forward(self, word: Word, x: Attention) -> Attention:
        self.cost = self.gain * x.sum((1, 2, 3))
        return x

    def penalty(self, output):
        return self.cost


@nmn.module("embed", set="users")
class Embed(nmn.Module):
    one_per_word = True

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(2, 1, padding_idx=0)

    def forward(self, word: Word, x: Attention) -> Attention:
        return x + self.table(word * 0)[:, :, None, None] / 10


@nmn.module("recur", set="users")
class Recur(nmn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(1, 1, batch_first=True)

    def forward(self, x: Attention) -> Attention:
        return self.rnn(x.flatten(1)[:, :, None])[0].reshape(x.shape).sigmoid()


@nmn.module("tally", set="users")
class Tally(nmn.Module):
    one_per_word = True

    def __init__(self):
        super().__init__()
        self.register_buffer("row_count", torch.zeros(()))

    def forward(self, word: Word, x: Attention) -> Attention:
        self.row_count.add_(len(x))
        return x


@pytest.fixture(autouse=True)
def use_float64():
    torch.set_default_dtype(torch.float64)
    with without_tf32():
        yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def messages(monkeypatch):
    logged = []
    for module in ("executor", "groups"):
        monkeypatch.setattr(f"nmn.execution.{module}.note", logged.append)
    return logged


def warm_up(mode, library, batches, monkeypatch):
    """An executor whose schedule was built from `batches`."""
    monkeypatch.setattr(executor_module, "WARMUP_BATCH_COUNT", len(batches) - 1)
    executor = Executor(mode)
    for batch in batches if mode == "static" else ():
        run_executor(executor, library, batch)
    return executor


def assert_matches_reference(executor, library, batch, **tolerance):
    execution, *actual = run_executor(executor, library, batch)
    expected = run_reference_executor(library, batch)
    tolerance = tolerance or {"rtol": 1e-4, "atol": 1e-5}  # some modules compute in float32
    assert_close(actual[0], expected[0], **tolerance)
    assert_close(*(torch.as_tensor(penalty).detach().cpu().double() for _, penalty in (actual, expected)), **tolerance)
    names, parameters = zip(*library.named_parameters(), ("text", batch.text), strict=True)
    gradients = [
        dict(zip(names, torch.autograd.grad(compute_loss(*result), parameters, allow_unused=True), strict=True))
        for result in (actual, expected)
    ]
    assert_close(*gradients, **tolerance)  # an unused parameter's is None in both
    return execution


def build_classic_with(name):
    library = build_library(Modules(set="classic", channels=4, add=[f"users.{name}"]))
    literals = ["[a]", "[b]", "[c]"] if library.grammar.signature(name).literals else [""] * 3
    return library, build_batch(library, [f"measure[a]({name}{literal}(attend[b]))" for literal in literals])


@pytest.mark.parametrize("mode", ["stacked", "static"])
@pytest.mark.parametrize("name", CHOICES)
def test_outputs_gradients_and_ten_optimizer_steps_equal_the_reference(name, mode, monkeypatch, messages):
    is_float32 = name in ("dnmn", "sqoop")  # these cast to float32 between layers
    if is_float32:
        torch.set_default_dtype(torch.float32)
    library = build_library(CHOICES[name])
    reference_library = copy.deepcopy(library)
    batches = [sample_batch(library, seed, size=2 + seed % 4) for seed in range(10)]
    executor = warm_up(mode, library, batches, monkeypatch)
    for batch in batches[:3]:
        execution = assert_matches_reference(executor, library, batch)
        assert isinstance(execution, StaticExecution if mode == "static" else Execution)

    # Where the true gradient is zero, Adam would scale float32's rounding errors up to full steps.
    settings = Train(optimizer="sgd" if is_float32 else "adam", learning_rate=0.003, weight_decay=0.1)
    optimizer, reference_optimizer = Optimizer(library, settings), Optimizer(reference_library, settings)
    for batch in batches:
        execution, *result = run_executor(executor, library, batch)
        assert isinstance(execution, StaticExecution if mode == "static" else Execution)
        optimizer.step(compute_loss(*result))
        reference_optimizer.step(compute_loss(*run_reference_executor(reference_library, batch)))
    assert_close(library.state_dict(), reference_library.state_dict(), rtol=1e-4, atol=1e-4)
    assert messages == []


@requires_cuda
@pytest.mark.parametrize("mode", ["stacked", "static"])
@pytest.mark.parametrize("name", ["user", "tbd", "iep"])
def test_float32_kernels_equal_the_reference(name, mode, monkeypatch, messages):
    torch.set_default_dtype(torch.float32)
    library = build_library(CHOICES[name])
    batches = [sample_batch(library, seed, size=12) for seed in range(3)]
    executor = warm_up(mode, library, batches, monkeypatch)
    for batch in batches:
        assert_matches_reference(executor, library, batch, rtol=1e-3, atol=1e-3)
    assert messages == []


@pytest.mark.parametrize("name", ["user", "tbd", "iep", "vector", "n2nmn"])
def test_static_bf16_follows_the_float32_reference_after_a_weight_update(name, monkeypatch, messages):
    torch.set_default_dtype(torch.float32)
    library = build_library(CHOICES[name])
    batch = sample_batch(library, 0)
    with at_precision(DEVICE, "bf16"):
        executor = warm_up("static", library, [batch] * 2, monkeypatch)
    with torch.no_grad():
        for parameter in library.parameters():
            parameter.mul_(0.7)
    with at_precision(DEVICE, "bf16"):
        execution, actual, _ = run_executor(executor, library, batch)
    expected = torch.cat(run_reference_executor(library, batch)[0])
    assert messages == []
    assert isinstance(execution, StaticExecution)
    assert (torch.cat(actual) - expected).norm() < 0.05 * expected.norm()


def test_stacked_mode_makes_one_call_for_all_words_of_a_class():
    library = build_library(CHOICES["tbd"])
    filters = ["filter_color[red]", "filter_color[blue]", "filter_size[small]"]
    batch = build_batch(library, [f"{root}({name}(scene))" for name in filters for root in ("count", "exist")])
    assert len(run_executor(Executor("stacked"), library, batch)[0].plan.steps) == 3
    assert len(run_executor(Executor("per-word"), library, batch)[0].plan.steps) == 6


@pytest.mark.parametrize("name", ["branch", "closure"])
def test_module_that_cannot_be_stacked_runs_per_word(name, messages):
    library, batch = build_classic_with(name)
    execution = assert_matches_reference(Executor("stacked"), library, batch)
    assert len(execution.plan.steps) == 5
    assert ["Branch runs one call per word" in message for message in messages] == [True] * (name == "branch")


@pytest.mark.parametrize("mode", ["stacked", "static"])
@pytest.mark.parametrize("name", ["rescale", "stash", "embed"])
def test_unusual_uses_of_weights_equal_the_reference(name, mode, monkeypatch):
    library, batch = build_classic_with(name)
    assert_matches_reference(warm_up(mode, library, [batch] * 3, monkeypatch), library, batch)


def test_buffers_modified_in_place_count_only_real_rows(monkeypatch):
    library, batch = build_classic_with("tally")
    run_executor(warm_up("static", library, [batch] * 3, monkeypatch), library, batch)
    assert [library.calls[f"tally[{word}]"].row_count for word in range(4)] == [0, 4, 4, 4]


def test_step_that_a_batch_does_not_use_adds_no_nan_to_gradients(monkeypatch):
    library = build_library(Modules(set="classic", channels=4, add=["users.distance"]))
    batch = build_batch(library, ["measure[a](distance(attend[a], attend[b]))"])
    executor = warm_up("static", library, [batch] * 2, monkeypatch)
    execution = assert_matches_reference(executor, library, build_batch(library, ["measure[a](attend[c])"]))
    assert isinstance(execution, StaticExecution)


@pytest.mark.parametrize("mode", ["stacked", "static"])
def test_second_order_gradients_are_refused(mode, monkeypatch):
    library, batch = build_classic_with("rescale")
    loss = compute_loss(*run_executor(warm_up(mode, library, [batch] * 2, monkeypatch), library, batch)[1:])
    with pytest.raises(RuntimeError, match="executor: per-word"):
        torch.autograd.grad(loss, list(library.parameters()), create_graph=True, allow_unused=True)


def test_batch_over_capacity_runs_eagerly_until_the_schedule_is_rebuilt(monkeypatch, messages):
    library = build_library(CHOICES["classic"])
    executor = warm_up("static", library, [build_batch(library, ["measure[a](attend[b])"])] * 2, monkeypatch)
    deeper = build_batch(library, ["measure[a](re-attend[c](attend[b]))"])
    assert isinstance(assert_matches_reference(executor, library, deeper), Execution)
    assert messages == ["a batch that exceeds the capacity of the static schedule runs eagerly"]
    for _ in range(32):
        run_executor(executor, library, deeper)
    assert isinstance(assert_matches_reference(executor, library, deeper), StaticExecution)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("spell", "reads its literals on the host"),
        ("closure", "does not read as an attribute"),
        ("branch", "synchronizing"),
        ("recur", "assigns to attributes"),
    ],
)
def test_module_that_cannot_be_captured_runs_eagerly_with_the_reason_logged(name, reason, monkeypatch, messages):
    library, batch = build_classic_with(name)
    executor = warm_up("static", library, [batch] * 3, monkeypatch)
    assert isinstance(assert_matches_reference(executor, library, batch), Execution)
    assert sum(reason in message for message in messages) == 1


def test_first_replay_is_checked_against_eager_execution(monkeypatch, messages):
    random.seed(0)
    library, batch = build_classic_with("jitter")
    executor = warm_up("static", library, [batch] * 2, monkeypatch)
    assert isinstance(run_executor(executor, library, batch)[0], Execution)
    assert "differ from eager execution" in messages[0]


def test_dropout_is_captured_and_differs_between_replays(monkeypatch):
    library, batch = build_classic_with("dropout")
    executor = warm_up("static", library.train(), [batch] * 2, monkeypatch)
    first_values = torch.cat(run_executor(executor, library, batch)[1]).detach()
    execution, values, _ = run_executor(executor, library, batch)
    assert isinstance(execution, StaticExecution)
    assert not torch.equal(first_values, torch.cat(values))


def test_changed_attribute_or_new_hook_is_never_replayed_stale(monkeypatch):
    library, batch = build_classic_with("anneal")
    executor = warm_up("static", library, [batch] * 2, monkeypatch)
    assert isinstance(assert_matches_reference(executor, library, batch), StaticExecution)
    library.calls["anneal[]"].temperature = 2.0
    assert isinstance(assert_matches_reference(executor, library, batch), Execution)
    library.calls["anneal[]"].register_forward_hook(lambda module, inputs, output: output / 2)
    for _ in range(3):
        assert isinstance(assert_matches_reference(executor, library, batch), Execution)


def test_gradients_accumulate_over_replays_and_over_calls_that_share_a_backward_pass(monkeypatch):
    library = build_library(CHOICES["tbd"])
    reference_library = copy.deepcopy(library)
    batches = [sample_batch(library, seed) for seed in range(3)]
    executor = warm_up("static", library, batches, monkeypatch)
    compute_loss(*run_executor(executor, library, batches[0])[1:]).backward()
    sum(compute_loss(*run_executor(executor, library, batch)[1:]) for batch in batches[1:]).backward()
    sum(compute_loss(*run_reference_executor(reference_library, batch)) for batch in batches).backward()
    assert_close(*([parameter.grad for parameter in own.parameters()] for own in (library, reference_library)))


def test_model_with_a_captured_schedule_can_be_copied(monkeypatch):
    library = build_library(CHOICES["classic"])
    batch = sample_batch(library, 0)
    executor, library = copy.deepcopy((warm_up("static", library, [batch] * 2, monkeypatch), library))
    assert isinstance(assert_matches_reference(executor, library, batch), Execution)


def test_static_tbd_step_has_at_most_40_module_calls_and_2000_operations(tmp_path):
    data = tmp_path / "clevr"
    write_dataset(data, Settings({"val": 100}, 10, (3, 10), (32, 48), seed=9), render=False)
    changes = {"executor": "static", "modules__channels": 16, "modules__projection": 4, "modules__hidden": 4}
    counts = count_step(*on_features(Bench(DEVICE, tmp_path, data), "clevr-tbd", (16, 4, 4), **changes))
    assert counts.module_calls <= 40
    assert counts.tensor_operations <= 2000
