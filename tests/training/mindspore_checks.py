"""`ASDBase` on MindSpore, run eagerly and as a graph. `cargo xtask mindspore` runs this file."""

import copy
import math
import os
import re

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, amp, nn, ops
from mindspore.ops import LayerNorm as OriginLayerNorm

from despina.silent_check import ASDBase, SilentDataCorruption, set_loss_scale
from despina.silent_check import mindspore as wrappers

HEALTHY_STEPS = int(os.environ.get("DESPINA_HEALTHY_STEPS", "2000"))


class LayerNormASD(ASDBase):
    """The specification's example."""

    def __init__(self, *args, **kwargs):
        super().__init__(OriginLayerNorm, *args, **kwargs)
        self.pre_val, self.min_val, self.max_val, self.cnt = self.generate_params()

    def __call__(self, input_x, gamma, beta):
        if self.enable_check:
            input_x = self.check_op(
                input_x, self.pre_val, self.min_val, self.max_val, self.cnt, None
            )
            self.cnt += 1
        return self.op(input_x, gamma, beta)


class Probe(ASDBase):
    """The gradient of its input is its second argument."""

    def __init__(self, loss_scale=None):
        super().__init__(ops.Mul)
        self.pre_val, self.min_val, self.max_val, self.cnt = self.generate_params()
        self.scale = loss_scale

    def __call__(self, x, gradient):
        x = self.check_op(x, self.pre_val, self.min_val, self.max_val, self.cnt, self.scale)
        self.cnt += 1
        return self.op(x, gradient)


def feed(probe, *norms, dtype=np.float32):
    """Gives the history after gradients of these norms."""
    backward = ms.grad(probe)
    for norm in norms:
        backward(Tensor(np.zeros(4, dtype)), Tensor(np.full(4, norm / 2, dtype))).asnumpy()
    return [float(value) for value in (probe.pre_val, probe.min_val, probe.max_val)]


def levels(caplog):
    return [record.levelname for record in caplog.records if record.name.startswith("despina")]


class Damage(nn.Cell):
    """The identity, but it adds `fault` to the gradient."""

    def construct(self, x, fault):
        return x

    def bprop(self, x, fault, out, gradient):
        return gradient + fault, ops.zeros_like(fault)


class Classifier(nn.Cell):
    def __init__(self, norm):
        super().__init__()
        random = np.random.default_rng(0)
        self.first = Parameter(Tensor(random.normal(0, 0.3, (8, 16)), ms.float32))
        self.last = Parameter(Tensor(random.normal(0, 0.3, (16, 4)), ms.float32))
        self.gamma, self.beta = Parameter(ops.ones(16)), Parameter(ops.zeros(16))
        self.norm, self.damage = norm(1, 1, 1e-5), Damage()
        self.loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def construct(self, x, labels, fault):
        hidden = self.norm(ops.matmul(x, self.first), self.gamma, self.beta)[0]
        return self.loss(ops.matmul(ops.tanh(self.damage(hidden, fault)), self.last), labels)


class Trainer:
    def __init__(self, norm=LayerNormASD):
        self.model, self.random = Classifier(norm), np.random.default_rng(1)
        self.train = nn.TrainOneStepCell(self.model, nn.Adam(self.model.trainable_params(), 1e-2))

    def step(self, size=0):
        x, fault = self.random.normal(size=(16, 8)).astype("f"), np.zeros((16, 16), "f")
        fault[3, 5] = size
        return float(self.train(Tensor(x), Tensor(x[:, :4].argmax(1), ms.int32), Tensor(fault)))

    def run(self, steps):
        return [self.step() for _ in range(steps)]


@pytest.fixture(autouse=True, params=["PYNATIVE_MODE", "GRAPH_MODE"])
def mode(request):
    ms.set_context(mode=getattr(ms, request.param))
    return request.param


def test_it_has_the_members_of_the_specification():
    layer = LayerNormASD(begin_norm_axis=1, epsilon=0.5)
    assert isinstance(layer.op, OriginLayerNorm) and layer.epsilon == 0.5 and layer.enable_check
    serial = int(re.fullmatch(r"ASD_LayerNorm_cnt_(\d+)", layer.cnt.name)[1]) + 1
    params = layer.generate_params()
    fields = "pre_val", "min_val", "max_val", "cnt"
    assert [param.name for param in params] == [f"ASD_LayerNorm_{f}_{serial}" for f in fields]
    assert [param.dtype for param in params] == [ms.float32] * 3 + [ms.int32]
    assert all(p.shape == () and float(p) == 0 and not p.requires_grad for p in params)


def test_healthy_steps_pass_and_a_finite_fault_stops_its_own(mode, caplog):
    trainer = Trainer()
    losses = trainer.run(HEALTHY_STEPS)
    assert np.mean(losses[-10:]) < losses[0] / 4 and not levels(caplog)
    assert int(trainer.model.norm.cnt) == HEALTHY_STEPS
    # A graph may have updated the weights whose gradients came before the fault.
    weights = trainer.model.trainable_params()[: 1 if mode == "GRAPH_MODE" else None]
    before = [weight.asnumpy().copy() for weight in weights]
    with pytest.raises(SilentDataCorruption, match="ASD_LayerNorm_.* above the limit of 1000000"):
        trainer.step(1e17)
    np.testing.assert_equal([weight.asnumpy() for weight in weights], before)


@pytest.mark.parametrize("level", "02")
def test_no_level_changes_a_bit_of_healthy_training(level, monkeypatch):
    monkeypatch.setenv("NPU_ASD_ENABLE", level)
    checked = Trainer()
    assert checked.run(15) == Trainer(OriginLayerNorm).run(15)
    assert int(checked.model.norm.cnt) == (0 if level == "0" else 15)


def test_level_1_logs_and_goes_on(monkeypatch, caplog):
    monkeypatch.setenv("NPU_ASD_ENABLE", "1")
    assert feed(Probe(), 1, 2e4, 2e6, math.nan, math.inf, 0, 3) == [3, 0, 2e4]
    assert levels(caplog) == ["WARNING", "ERROR", "ERROR", "ERROR"]


def test_a_copy_has_a_history_of_its_own():
    probe = Probe()
    twin = copy.deepcopy(probe)
    assert (feed(twin, 5, 7), feed(probe, 3)) == ([7, 5, 7], [3, 3, 3])


def test_a_16_bit_gradient_is_summed_in_32_bits():
    assert feed(Probe(64), 192, 32768, 320, dtype=np.float16) == [5, 3, 512]


@pytest.mark.parametrize("is_default", [False, True])
@pytest.mark.parametrize(
    "make",
    [float, lambda x: Tensor(x, ms.float32), lambda x: amp.DynamicLossScaler(x, 2, 50)],
    ids=["number", "tensor", "scaler"],
)
def test_a_scale_is_divided_out_and_excuses_only_overflows(make, is_default, caplog):
    scale = make(2.0**30)
    set_loss_scale(scale if is_default else 7)
    probe = Probe(None if is_default else scale)
    assert feed(probe, 2**31, math.inf, math.nan) == [2, 2, 2] and not levels(caplog)
    if hasattr(scale, "adjust"):
        scale.adjust(Tensor(False))
        assert feed(probe, 2**31) == [4, 2, 4]
    with pytest.raises(SilentDataCorruption, match="above the limit"):
        feed(probe, 6e38)


def test_a_restored_model_needs_no_new_warm_up(tmp_path):
    trained, restored, path = Trainer(), Trainer(), str(tmp_path / "model.ckpt")
    trained.run(20)
    ms.save_checkpoint(trained.model, path)
    assert ms.load_param_into_net(restored.model, ms.load_checkpoint(path)) == ([], [])
    assert float(restored.model.norm.max_val) == float(trained.model.norm.max_val) > 0
    with pytest.raises(SilentDataCorruption, match="a jump"):
        restored.step(3e5)


@pytest.mark.parametrize("is_rms", [False, True])
def test_the_wrappers_match_numpy(is_rms):
    x, gamma, weights = np.random.default_rng(0).normal(size=(3, 8)), np.arange(8.0), np.eye(3, 8)
    layer = wrappers.RmsNormASD(0.1) if is_rms else wrappers.LayerNormASD(1, 1, 0.1)
    others = [Tensor(gamma, ms.float32), *([] if is_rms else [ops.zeros(8)])]

    def expected(x):
        x = x if is_rms else x - x.mean(1, keepdims=True)
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * gamma

    def loss(x, weights):
        return (layer(x, *others)[0] * weights).sum()

    # A few roundings of `float32`.
    inputs = Tensor(x, ms.float32), Tensor(weights, ms.float32)
    # MindSpore cannot compile a cell with parameters alone and then again inside a function.
    found = copy.deepcopy(layer)(inputs[0], *others)[0]
    np.testing.assert_allclose(found.asnumpy(), expected(x), 1e-5, 1e-5)
    ms.grad(loss)(*inputs).asnumpy()
    steps = np.eye(24).reshape(24, 3, 8) * 1e-6
    slopes = [((expected(x + h) - expected(x - h)) * weights).sum() / 2e-6 for h in steps]
    assert float(layer.pre_val) == pytest.approx(np.linalg.norm(slopes), 1e-5)
    with pytest.raises(SilentDataCorruption):
        ms.grad(loss)(inputs[0], inputs[1] * 1e9).asnumpy()
