"""`ASDBase` and `protect` in PyTorch, on gradients of known norms."""

import copy
import io
import math
import pickle
import socket

import pytest
import torch
from torch import nn
from torch_training import Classifier, LayerNormASD, Trainer, checked_classifier

from despina import InvalidArgument
from despina.silent_check import ASDBase, SilentDataCorruption, protect, set_loss_scale
from despina.silent_check import torch as wrappers


class Probe(ASDBase):
    """An identity, so that its input's gradient is the one that a test gives."""

    def __init__(self, loss_scale=None):
        super().__init__(nn.Identity)
        self.pre_val, self.min_val, self.max_val, self.cnt = self.generate_params()
        self.scale = loss_scale

    def __call__(self, x):
        x = self.check_op(x, self.pre_val, self.min_val, self.max_val, self.cnt, self.scale)
        self.cnt = self.cnt + 1
        return self.op(x)

    def feed(self, *norms, dtype=torch.float32):
        for norm in norms:
            x = torch.zeros(4, dtype=dtype, requires_grad=True)
            self(x).backward(torch.full_like(x, norm / 2))

    def history(self):
        return [float(value) for value in (self.pre_val, self.min_val, self.max_val)]


def levels(caplog):
    return [record.levelname for record in caplog.records]


def test_it_has_the_members_of_the_specification():
    layer = LayerNormASD(8, eps=0.5)
    assert isinstance(layer, LayerNormASD) and isinstance(layer, nn.Module)
    assert isinstance(layer.op, nn.LayerNorm) and layer.eps == 0.5
    assert list(layer.parameters()) == [layer.op.weight, layer.op.bias]
    params = layer.generate_params()
    assert [param.dtype for param in params] == [torch.float32] * 3 + [torch.int32]
    assert all(p.shape == () and p == 0 and not p.requires_grad for p in params)
    with pytest.raises(AttributeError, match="no attribute 'absent'"):
        _ = layer.absent


@pytest.mark.parametrize(
    ("level", "logged", "stops"),
    [
        ("0", [], False),
        ("1", ["WARNING", "ERROR"], False),
        ("2", ["WARNING", "ERROR"], True),
        ("3", ["INFO", "WARNING", "ERROR"], True),
    ],
)
def test_levels(level, logged, stops, monkeypatch, caplog):
    monkeypatch.setenv("NPU_ASD_ENABLE", level)
    probe = Probe()
    monkeypatch.delenv("NPU_ASD_ENABLE")
    assert probe.enable_check is (level != "0")
    probe.feed(1, 2e4)
    if stops:
        message = f"on host {socket.gethostname()}, at step 3, the gradient norm of ASD_Identity_"
        with pytest.raises(SilentDataCorruption, match=message) as stop:
            probe.feed(2e6)
        assert pickle.loads(pickle.dumps(stop.value)).alarms == stop.value.alarms
    else:
        probe.feed(2e6)
    assert levels(caplog) == logged


def test_the_limits_come_from_the_environment(monkeypatch, caplog):
    monkeypatch.setenv("NPU_ASD_ENABLE", "1")
    monkeypatch.setenv("NPU_ASD_UPPER_THRESH", "1000, 500")
    monkeypatch.setenv("NPU_ASD_SIGMA_THRESH", "20,1")
    probe = Probe()
    probe.feed(*[1, 2] * 4, 5, 18, 400, 1001)
    assert levels(caplog) == ["WARNING", "ERROR", "ERROR"]
    assert "more than 3 times its range of 4.000e0" in caplog.messages[0]
    assert "more than 20 times its range of 1.700e1" in caplog.messages[1]
    assert "above the limit of 1000" in caplog.messages[2]
    assert probe.history() == [18, 1, 18]


def test_a_malformed_setting_is_named(monkeypatch, caplog):
    monkeypatch.setenv("NPU_ASD_ENABLE", "yes")
    assert not Probe().enable_check
    assert caplog.messages == ['NPU_ASD_ENABLE is ignored: it is "yes", and must be 0, 1, 2 or 3']


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.double], ids=str)
def test_the_statistic_is_the_l2_norm_of_the_gradient(dtype):
    probe = Probe(loss_scale=64)
    # The square of the second overflows `float16`.
    probe.feed(192, 32768, 320, dtype=dtype)
    assert probe.history() == [5, 3, 512]


def test_the_forward_pass_is_not_checked():
    x = torch.tensor([math.inf, 1e30], requires_grad=True)
    assert torch.equal(Probe()(x), x)


@pytest.mark.parametrize("norm", [math.nan, math.inf])
@pytest.mark.parametrize("scale", [None, 1.0, torch.amp.GradScaler("cpu", enabled=False)])
def test_without_a_scale_an_overflow_is_an_error(norm, scale):
    with pytest.raises(SilentDataCorruption, match="not finite"):
        Probe(scale).feed(norm)


@pytest.mark.parametrize("is_default", [False, True])
@pytest.mark.parametrize(
    "scale", [2**30, torch.tensor([2.0**30]), torch.amp.GradScaler("cpu", 2**30)]
)
def test_a_scale_is_divided_out_and_excuses_only_overflows(scale, is_default, caplog):
    set_loss_scale(scale if is_default else 7)
    probe = Probe(None if is_default else scale)
    probe.feed(2**31, math.inf, math.nan)
    assert probe.history() == [2, 2, 2] and not caplog.records
    # Each element is finite in `float32`, though the norm is not.
    with pytest.raises(SilentDataCorruption, match="above the limit"):
        probe.feed(6e38)


def test_mistakes_are_named():
    for message, mistake in {
        "cls must be the class of an operator": lambda: ASDBase(dict),
        "MindSpore or PyTorch, not LayerNorm": lambda: ASDBase(nn.LayerNorm(2)),
        "x must be a tensor, not list": lambda: Probe()([1.0]),
        "a loss scale must be a scaler": lambda: set_loss_scale(torch.ones(2)),
        "the loss scale must be positive": lambda: Probe(0).feed(1),
        "model must be a torch.nn.Module": lambda: protect(len),
        "protected already": lambda: protect(protect(nn.Linear(2, 2))),
    }.items():
        with pytest.raises(InvalidArgument, match=message):
            mistake()


@pytest.mark.parametrize(
    ("wrapper", "plain"), [(wrappers.LayerNormASD, nn.LayerNorm), (wrappers.RmsNormASD, nn.RMSNorm)]
)
def test_the_wrappers_match_pytorch(wrapper, plain):
    layer, weights = wrapper(8, eps=0.1), torch.randn(3, 8)
    x = torch.randn(3, 8, requires_grad=True)
    own, expected = layer(x), plain(8, eps=0.1)(x)
    (gradient,), (wanted,) = (torch.autograd.grad(y, x, weights) for y in (own, expected))
    assert torch.equal(own, expected) and torch.equal(gradient, wanted)
    with torch.no_grad():
        layer(x)
    assert (layer.pre_val, layer.cnt) == (wanted.norm(), 1)
    with pytest.raises(SilentDataCorruption):
        layer(x).backward(weights * 1e9)


def test_a_wrapper_runs_module_hooks_and_keeps_its_state_wide():
    probe, seen = Probe().half(), []
    probe.register_forward_hook(lambda *_: seen.append(True))
    probe.feed(9001)
    assert seen == [True]
    assert {key: value.item() for key, value in probe.state_dict().items()} == {
        **{"pre_val": 9001, "min_val": 9001, "max_val": 9001},
        "cnt": 1,
    }


def test_a_subclass_may_have_a_forward_of_its_own():
    class Doubled(Probe):
        def __call__(self, x):
            return self.forward(x) * 2

        def forward(self, x):
            return super().__call__(x)

    doubled = Doubled()
    doubled.feed(3)
    assert doubled.history() == [6, 6, 6]


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=isinstance(value, dict))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("how", ["wrapped", "protected"])
@pytest.mark.parametrize("way", ["state_dict", "pickle", "deepcopy"])
def test_a_restored_model_needs_no_new_warm_up(how, way):
    model = checked_classifier(how)
    Trainer(model).run(20)
    if way == "state_dict":
        restored = checked_classifier(how)
        restored.load_state_dict(through_a_file(model.state_dict()))
    else:
        restored = through_a_file(model) if way == "pickle" else copy.deepcopy(model)
    before = copy.deepcopy(model.state_dict())
    torch.testing.assert_close(restored.state_dict(), before, rtol=0, atol=0)
    Trainer(restored).run(1)
    restored.damage = lambda gradient: gradient * (5e5 / gradient.norm())
    with pytest.raises(SilentDataCorruption, match="a jump"):
        Trainer(restored).step()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_checkpoints_load_with_checking_on_or_off(monkeypatch):
    plain, on = Classifier(), protect(Classifier())
    monkeypatch.setenv("NPU_ASD_ENABLE", "0")
    off = protect(Classifier())
    assert off.state_dict().keys() == plain.state_dict().keys() < on.state_dict().keys()
    off.load_state_dict(on.state_dict())
    on.load_state_dict(plain.state_dict())


def test_protect_follows_weights_that_are_sparse_lazy_or_unfrozen():
    table = nn.Embedding(3, 2, sparse=True).requires_grad_(False)
    model = protect(nn.Sequential(table, nn.LazyLinear(1)))
    words = torch.tensor([1, 1, 2])
    model(words)
    table.requires_grad_(True)
    model(words).sum().backward()
    for name, weight in ("0.weight", table.weight), ("1.weight", model[1].weight):
        state = model.state_dict()[f"silent_check.{name}.state"]
        assert state[0].item() == pytest.approx(weight.grad.to_dense().norm().item())


def test_protect_finds_a_models_own_norms_and_their_keyword_arguments():
    class LlamaRMSNorm(nn.Module):
        def forward(self, hidden):
            return hidden * 2

    norms = protect(nn.ModuleDict({"own": LlamaRMSNorm()}))
    with pytest.raises(SilentDataCorruption, match="own.input is 2.000e6"):
        norms["own"](hidden=torch.ones((), requires_grad=True)).backward(torch.tensor(1e6))
