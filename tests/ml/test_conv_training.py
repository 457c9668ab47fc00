import numpy as np
import pytest

from corpus.ml.conv_network import ConvNetwork, predict_sequence
from corpus.ml.conv_training import (
    UNKNOWN_CLASS,
    TrainingConfig,
    compute_binary_loss,
    compute_class_loss,
    run_forward,
    train_networks,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def torch():
    return pytest.importorskip("torch")


def test_torch_gradients_agree_with_finite_differences_of_the_numpy_network(torch):
    rng = np.random.default_rng(0)
    shapes = [(3, 4), *[(12, 4), (4, 4)] * 2, (4, 2)]
    weights = [rng.normal(size=size) for shape in shapes for size in (shape, shape[1])]
    network = ConvNetwork((1, 2), weights)
    features, direction = rng.normal(size=(7, 2, 3)), rng.normal(size=(7, 2, 2))
    tensors = [torch.tensor(weight, requires_grad=True) for weight in weights]

    logits = run_forward(tensors, (1, 2), torch.tensor(features), lambda values: values)
    logits.backward(torch.tensor(direction))

    np.testing.assert_allclose(logits.detach(), network(features))
    before = (network(features) * direction).sum()
    for weight, tensor in zip(weights, tensors, strict=True):
        step = 1e-8 * rng.normal(size=weight.shape)
        weight += step
        change = (network(features) * direction).sum() - before
        weight -= step
        assert change == pytest.approx((tensor.grad.numpy() * step).sum(), rel=1e-3)


def test_unknown_targets_have_no_loss(torch):
    binary = compute_binary_loss(torch.zeros(2), np.array([1, np.nan], np.float32))
    categorical = compute_class_loss(torch.zeros(2, 4), np.array([3, UNKNOWN_CLASS]))

    assert binary.tolist() == pytest.approx([np.log(2), 0])
    assert categorical.tolist() == pytest.approx([np.log(4), 0])


def test_a_network_learns_the_sign_of_the_next_input():
    rng = np.random.default_rng(0)
    features, held_out = rng.normal(size=(2, 1000, 1)).astype(np.float32)
    targets = (np.roll(features, -1) > 0).astype(np.float32)

    networks = train_networks(
        TrainingConfig(8, (1,), epochs=30, sequence_length=32, batch_size=4, learning_rate=0.02),
        lambda rows: features[rows],
        lambda logits, rows: compute_binary_loss(logits, targets[rows]).sum(),
        row_count=len(features),
        output_count=1,
        rng=rng,
    )

    predicted = predict_sequence(networks, held_out)[:-1] > 0
    assert (predicted == (held_out[1:] > 0)).mean() > 0.9
