"""The small per-voxel classifier of each stage: Saab-like whitening, then two hidden layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...jit import kernel
from ...storage import storable

HIDDEN = (96, 48)
CLASSES = 4
BATCH = 256
EPOCHS = 5
PEAK_RATE = 4e-3
WEIGHT_DECAY = 0.5
# Directions with less variance than this are not amplified: they hold noise.
WHITENING_FLOOR = 0.7
RAW_STEP, WHITE_STEP = np.float32(1 / 48), np.float32(1 / 32)


@storable("voxel-network")
@dataclass(frozen=True, eq=False)
class Network:
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    def activations(self, features: np.ndarray) -> list[np.ndarray]:
        """Each layer's input, and last the class probabilities."""
        layers = [features]
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            hidden = layers[-1] @ weight
            _rectify(hidden, bias)
            layers.append(hidden)
        scores = layers[-1] @ self.weights[-1]
        _softmax(scores, self.biases[-1])
        return [*layers, scores]


def train_network(examples: Sequence[tuple[np.ndarray, np.ndarray]]) -> Network:
    """Fit by AdamW to blocks of packed features and their labels."""
    features, mean, whitening = _whiten([block for block, _ in examples])
    labels = np.concatenate([block for _, block in examples])
    random = np.random.default_rng(0)
    sizes = list(pairwise((features.shape[1], *HIDDEN, CLASSES)))
    network = Network(
        tuple(random.normal(0, size[0] ** -0.5, size).astype(np.float32) for size in sizes),
        tuple(np.zeros(size[1], np.float32) for size in sizes),
    )
    parameters = [values.reshape(-1) for values in (*network.weights, *network.biases)]
    moments = [np.zeros((2, values.size), np.float32) for values in parameters]
    order = np.concatenate([random.permutation(len(labels)) for _ in range(EPOCHS)])
    batches = np.array_split(order, -(-len(order) // BATCH))
    for step, batch in enumerate(batches):
        progress = (step + 1) / len(batches)
        rate = PEAK_RATE * min(progress / 0.05, 1 - progress)
        gradients = _gradients(network, features[batch] * WHITE_STEP, labels[batch])
        for values, gradient, moment in zip(parameters, gradients, moments, strict=True):
            _adam_step(
                values, gradient.reshape(-1), moment, np.float32(rate), np.float32(WEIGHT_DECAY)
            )
    first = whitening @ network.weights[0]
    return Network(
        (first, *network.weights[1:]), (network.biases[0] - mean @ first, *network.biases[1:])
    )


def pack(features: np.ndarray, step: np.float32 = RAW_STEP) -> np.ndarray:
    """A byte for each feature, which is finer than their noise."""
    return np.rint(features / step).clip(-127, 127).astype(np.int8)


def _whiten(blocks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The packed features projected on their principal anchors, their mean, and the projection."""
    count = sum(map(len, blocks))
    mean = sum(block.sum(axis=0) for block in blocks) * RAW_STEP / count
    mean = np.asarray(mean, np.float32)
    covariance = np.zeros((len(mean), len(mean)))
    for block in blocks:
        centred = block * RAW_STEP - mean
        covariance += centred.T @ centred / count
    scale = np.sqrt(np.diag(covariance)) + RAW_STEP
    energies, anchors = np.linalg.eigh(covariance / np.outer(scale, scale))
    # Rotating back makes the result independent of the anchors' arbitrary signs.
    whitening = (anchors / np.sqrt(energies + WHITENING_FLOOR)) @ anchors.T / scale[:, None]
    projection = whitening.astype(np.float32)
    white = np.empty((count, len(mean)), np.int8)
    ends = np.cumsum([len(block) for block in blocks])
    for block, rows in zip(blocks, np.split(white, ends[:-1]), strict=True):
        rows[:] = pack((block * RAW_STEP - mean) @ projection, WHITE_STEP)
    return white, mean, projection


def _gradients(network: Network, features: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Of the mean cross-entropy: the weights' first, then the biases'."""
    *inputs, error = network.activations(features)
    error[np.arange(len(labels)), labels] -= 1
    error /= len(labels)
    ones = np.ones(len(labels), np.float32)
    weights: list[np.ndarray] = []
    biases: list[np.ndarray] = []
    for layer in reversed(range(len(inputs))):
        weights.insert(0, inputs[layer].T @ error)
        biases.insert(0, ones @ error)
        if layer:
            error = error @ network.weights[layer].T
            error *= inputs[layer] > 0
    return weights + biases


@kernel
def _rectify(values: np.ndarray, bias: np.ndarray) -> None:
    for row in range(values.shape[0]):
        for unit in range(values.shape[1]):
            values[row, unit] = max(values[row, unit] + bias[unit], np.float32(0))


@kernel
def _softmax(scores: np.ndarray, bias: np.ndarray) -> None:
    for row in range(scores.shape[0]):
        largest, total = scores[row, 0] + bias[0], np.float32(0)
        for label in range(1, CLASSES):
            largest = max(largest, scores[row, label] + bias[label])
        for label in range(CLASSES):
            # The floor keeps denormal numbers, which are slow, out of the gradients.
            gap = max(scores[row, label] + bias[label] - largest, np.float32(-20))
            scores[row, label] = np.exp(gap)
            total += scores[row, label]
        for label in range(CLASSES):
            scores[row, label] /= total


@kernel
def _adam_step(
    values: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, decay: float
) -> None:
    mean, power = moments[0], moments[1]
    tiny = np.float32(1e-15)
    for i in range(values.size):
        mean[i] += np.float32(0.1) * (gradient[i] + tiny - mean[i])
        power[i] += np.float32(0.01) * (gradient[i] * gradient[i] + tiny - power[i])
        values[i] -= rate * (mean[i] / np.sqrt(power[i]) + decay * values[i])
