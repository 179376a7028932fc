"""The networks as scikit-learn estimators that stream their fields."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import torch
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...execution import compute, task_budget, worker_count
from ...fields.schema import as_fields
from ...grid import Triple
from ...supervised.classes import balanced_weights, encode_classes, read_labels
from ..pooling import NETWORK_EPOCHS, NETWORK_GRID, pool_fields
from .networks import ResNet, SelfAttention

LAYERS = range(3, 11)
WEIGHT_DECAY = 0.05
LABEL_SMOOTHING = 0.1
# The augmentations' standard deviations, in units of the fields' own.
HEART_SHIFT, SLICE_SHIFT, GAIN, NOISE = 0.3, 0.2, 0.1, 0.2


class Stream:
    """Pooled fields in batches. No more than one task's worth is in memory at a time."""

    def __init__(self, fields: xr.DataArray, grid: Triple) -> None:
        self.fields = pool_fields(fields, grid)
        self.capacity = max(2, task_budget() * len(fields) // (2 * self.fields.nbytes))
        self.held = self._read(np.arange(len(fields))) if self.capacity >= len(fields) else None

    def batches(self, order: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Rows, and their (batch, direction, phase, x, y, z) values."""
        batches = np.array_split(order, math.ceil(len(order) / size))
        together = max(1, self.capacity // size)
        for start in range(0, len(batches), together):
            group = batches[start : start + together]
            rows = np.sort(np.concatenate(group)) if self.held is None else np.sort(order)
            values = self._read(rows) if self.held is None else self.held
            for batch in group:
                yield batch, values[np.searchsorted(rows, batch)]

    def _read(self, rows: np.ndarray) -> Tensor:
        part = self.fields[rows]
        (values,) = compute(part.data, description="Reading fields", task_bytes=part.nbytes)
        if not (finite := np.isfinite(values).reshape(len(rows), -1).all(axis=1)).all():
            subject = part["subject"].values[~finite][0]
            raise InputError(f"The field of {subject} holds a NaN or an infinity.")
        return torch.from_numpy(np.moveaxis(values, -1, 2).copy())


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """A network trained on (subject, direction, x, y, z, phase) fields.

    Parameters
    ----------
    layers : 3 to 10 convolution or attention layers. By default, the paper's choice.
    grid : the shape that fields are averaged to.
    epochs : the length of the schedule, which ends at a learning rate near zero.
    batch_size, learning_rate : of AdamW. The rate is the schedule's peak.
    augment : whether to jitter the fields' position, slices, size and values.
    device : a PyTorch device. By default, a GPU if there is one.
    random_state : the seed of the weights, the batches and the augmentation.

    Attributes
    ----------
    classes_, network_ : what was learned.
    loss_curve_ : the mean training loss in each epoch.
    parameters_ : the count of learned numbers, under "total".
    """

    architecture: ClassVar[type[nn.Module]]
    paper_layers: ClassVar[int]

    def __init__(
        self,
        layers: int | None = None,
        grid: Triple = NETWORK_GRID,
        epochs: int = NETWORK_EPOCHS,
        batch_size: int = 16,
        learning_rate: float = 1e-3,
        augment: bool = True,
        device: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.layers = layers
        self.grid = grid
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.augment = augment
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` defaults to the `label` coordinate. Subjects with none are left out."""
        layers = self.paper_layers if self.layers is None else self.layers
        if layers not in LAYERS:
            raise InputError(f"The networks take {LAYERS[0]} to {LAYERS[-1]} layers, not {layers}.")
        fields = as_fields(X)
        labels, labelled = read_labels(fields, y)
        self.classes_, codes = encode_classes(labels)
        self.field_shape_ = fields.shape[1:]
        stream = Stream(fields[labelled], self.grid)
        self._fit_scale(stream)
        with self._torch_settings() as device:
            directions, phases = self.mean_.shape[:2]
            self.network_ = self.architecture(directions, phases, layers, len(self.classes_))
            self.loss_curve_ = list(self._train(stream, codes, device))
        self.network_.eval().cpu().zero_grad()
        self.parameters_ = {"total": sum(weight.numel() for weight in self.network_.parameters())}
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        fields = as_fields(X)
        if fields.shape[1:] != self.field_shape_:
            raise InputError(
                f"These fields are {fields.shape[1:]}, and the network was fitted on "
                f"{self.field_shape_}. Compute them on the same grid."
            )
        batches = Stream(fields, self.grid).batches(np.arange(len(fields)), self.batch_size)
        with self._torch_settings() as device, torch.no_grad():
            network = self.network_.to(device)
            scores = [network(self._scaled(values).to(device)).cpu() for _, values in batches]
        return torch.cat(scores).double().softmax(dim=1).numpy()

    def predict_parts(self, X: Any) -> dict[str, np.ndarray]:
        """As SSLClassifier's, so that a network can be a CardiacClassifier's `classifier`."""
        return {"all": self.predict_proba(X)}

    def predict(self, X: Any) -> np.ndarray:
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _fit_scale(self, stream: Stream) -> None:
        """Each voxel's mean, and each direction and phase's spread about it."""
        rows = np.arange(len(stream.fields))
        total = squares = torch.zeros((), dtype=torch.float64)
        for _, values in stream.batches(rows, self.batch_size):
            total, squares = (
                total + values.double().sum(0),
                squares + values.double().square().sum(0),
            )
        mean = total / len(rows)
        variance = (squares / len(rows) - mean.square()).mean(dim=(2, 3, 4), keepdim=True)
        self.mean_, self.scale_ = mean.float(), variance.clamp(1e-12).sqrt().float()

    def _scaled(self, values: Tensor) -> Tensor:
        return (values - self.mean_) / self.scale_

    def _train(self, stream: Stream, codes: np.ndarray, device: torch.device) -> Iterator[float]:
        network = self.network_.to(device).train()
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        steps = self.epochs * math.ceil(len(codes) / self.batch_size)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, self.learning_rate, steps)
        targets = torch.as_tensor(codes, device=device)
        weights = torch.as_tensor(balanced_weights(codes), dtype=torch.float32, device=device)
        for _ in range(self.epochs):
            total = 0.0
            for rows, values in stream.batches(torch.randperm(len(codes)).numpy(), self.batch_size):
                values = self._scaled(values).to(device)
                scores = network(augmented(values) if self.augment else values)
                losses = weights[rows] * F.cross_entropy(
                    scores, targets[rows], reduction="none", label_smoothing=LABEL_SMOOTHING
                )
                optimiser.zero_grad()
                losses.mean().backward()
                optimiser.step()
                schedule.step()
                total += losses.sum().item()
            yield total / len(codes)

    @contextmanager
    def _torch_settings(self) -> Iterator[torch.device]:
        """Seeded, on our share of the cores, and with PyTorch's global state put back after."""
        gpu = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        device = torch.device(self.device or gpu or "cpu")
        with ExitStack() as stack:
            devices = [] if device.type == "cpu" else [device.index or 0]
            stack.enter_context(torch.random.fork_rng(devices, device_type=device.type))
            torch.manual_seed(self.random_state)
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(min(worker_count(), torch.get_num_threads()))
            yield device


class ResNetClassifier(NetworkClassifier):
    """The paper's ResNet 3-D CNN: five layers and 5.6 M parameters by default."""

    architecture = ResNet
    paper_layers = 5


class SelfAttentionClassifier(NetworkClassifier):
    """The paper's 3-D self-attention network: six layers and 8.5 M parameters by default."""

    architecture = SelfAttention
    paper_layers = 6


def augmented(values: Tensor) -> Tensor:
    """A misplaced heart or slice adds a constant to its displacements, in both phases."""
    batch, directions, *_, slices = values.shape

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, device=values.device)

    shift = HEART_SHIFT * normal(batch, directions, 1, 1, 1, 1)
    shift = shift + SLICE_SHIFT * normal(batch, directions, 1, 1, 1, slices)
    return (
        values * (1 + GAIN * normal(batch, 1, 1, 1, 1, 1)) + shift + NOISE * normal(*values.shape)
    )
