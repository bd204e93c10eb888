"""The context predictor of APPLI and APPLD: classifies a scan by its type of environment."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from apple.predictors.networks import (
    Arrays,
    apply_gradient_step,
    check_device,
    create_adam,
    create_mlp,
    export_linear_layers,
    to_numpy,
)
from apple.runtime.checks import FloatArray, check_array, check_flag, check_integer, check_number
from apple.runtime.encoder import StateEncoder


def compute_evidential_loss(logits: Tensor, labels: Tensor, weight: float) -> Tensor:
    """Return the expected cross-entropy under the Dirichlet that the logits give, plus a penalty.

    The penalty is ``weight`` times the KL divergence from the uniform Dirichlet, with the evidence
    for the true class removed (Sensoy et al., 2018).
    """
    alpha = nn.functional.softplus(logits) + 1
    label_mask = nn.functional.one_hot(labels, logits.shape[1]).bool()
    cross_entropy = alpha.sum(dim=1).digamma() - alpha[label_mask].digamma()
    misleading_dirichlet = torch.distributions.Dirichlet(
        alpha.masked_fill(label_mask, 1.0), validate_args=False
    )
    uniform_entropy = -math.lgamma(logits.shape[1])
    return (cross_entropy + weight * (uniform_entropy - misleading_dirichlet.entropy())).mean()


def _compute_confidence(logits: Tensor) -> Tensor:
    return 1 - 1 / (nn.functional.softplus(logits) + 1).mean(dim=1)


class ContextClassifier(nn.Module):
    """A 1-D convolution over the scan, a hidden layer, and an output for each context.

    Args:
        encoder: The state encoder. Only the ranges of a state are used.
        contexts: The number of contexts.
        evidential: Whether outputs are evidence, which gives a confidence, or plain logits.
        filters: The number of convolution channels.
        kernel: The kernel width in beams.
        stride: The stride in beams.
        hidden: The width of the hidden layer.
        learning_rate: The Adam learning rate.
        penalty: The final weight of the KL term in the evidential loss.
        rotation: Training scans are rotated by up to this many radians, and half are mirrored.
        noise: The standard deviation of the noise on their ranges, in metres.
        device: The torch device.
    """

    def __init__(
        self,
        encoder: StateEncoder,
        contexts: int,
        evidential: bool = True,
        filters: int = 32,
        kernel: int = 40,
        stride: int = 5,
        hidden: int = 32,
        learning_rate: float = 1e-3,
        penalty: float = 1.0,
        rotation: float = 0.2,
        noise: float = 0.05,
        device: str = "cpu",
    ) -> None:
        super().__init__()
        name = "ContextClassifier"
        self.sectors = encoder.sectors
        self.contexts = check_integer(f"{name}.contexts", contexts, 1, 10_000)
        self.evidential = check_flag(f"{name}.evidential", evidential)
        self.penalty = check_number(f"{name}.penalty", penalty, 0)
        kernel = check_integer(f"{name}.kernel", kernel, 1, encoder.beams)
        self._kernel_sectors = max(kernel // encoder.pool, 1)
        self._stride_sectors = max(check_integer(f"{name}.stride", stride, 1) // encoder.pool, 1)
        max_rotation = check_number(f"{name}.rotation", rotation, 0, math.pi)
        self._max_shift_sectors = round(max_rotation / encoder.field_of_view * self.sectors)
        self._noise_std = check_number(f"{name}.noise", noise, 0) / encoder.max_range
        filters = check_integer(f"{name}.filters", filters, 1, 1024)
        window_count = (self.sectors - self._kernel_sectors) // self._stride_sectors + 1
        self.convolution = nn.Linear(self._kernel_sectors, filters)
        # The loss needs at least two classes, so a single context gets a second, unused output.
        widths = [check_integer(f"{name}.hidden", hidden, 1, 16_384), max(self.contexts, 2)]
        self.layers = create_mlp([window_count * filters, *widths])
        self.device = check_device(device)
        self.to(self.device)
        self.optimizer = create_adam(self.parameters(), f"{name}.learning_rate", learning_rate)

    def forward(self, scans: Tensor) -> Tensor:
        """Return the logits for encoded ranges, shape ``(batch, sectors)``."""
        windows = scans.unfold(1, self._kernel_sectors, self._stride_sectors).contiguous()
        return self.layers(self.convolution(windows).relu_().flatten(1))

    @torch.no_grad()
    def predict(self, states: FloatArray) -> tuple[np.ndarray, FloatArray]:
        """Return the context of each state, and the evidential confidence in it, from 0 to 1."""
        scans = check_array("States", np.asarray(states)[..., : self.sectors], (None, self.sectors))
        logits = self(torch.tensor(scans, dtype=torch.float32, device=self.device))
        return to_numpy(logits[:, : self.contexts].argmax(dim=1)), to_numpy(
            _compute_confidence(logits)
        )

    def learn(self, scans: Tensor, labels: Tensor, progress: float = 1.0) -> dict[str, Tensor]:
        """Take one gradient step on augmented copies of ``scans``, and return the metrics.

        ``progress`` is the completed fraction of training. The KL weight increases linearly to
        ``penalty`` over the first half.
        """
        logits = self(self._augment_scans(scans))
        if self.evidential:
            loss = compute_evidential_loss(logits, labels, self.penalty * min(2 * progress, 1.0))
        else:
            loss = nn.functional.cross_entropy(logits, labels)
        apply_gradient_step(self.optimizer, loss)
        is_correct = logits.argmax(dim=1) == labels
        metrics = {"context_loss": loss.detach(), "context_accuracy": is_correct.float().mean()}
        if self.evidential:
            metrics["confidence"] = _compute_confidence(logits.detach()).mean()
        return metrics

    def arrays(self) -> Arrays:
        """Return the weights in the format of :class:`apple.runtime.networks.ContextualNetwork`."""
        window_starts = np.arange(0, self.sectors - self._kernel_sectors + 1, self._stride_sectors)
        windows = window_starts[:, None] + np.arange(self._kernel_sectors)
        return export_linear_layers([self.convolution, *self.layers]) | {"windows": windows}

    def _augment_scans(self, scans: Tensor) -> Tensor:
        batch_size = len(scans)
        device = self.device
        sector_indices = torch.arange(self.sectors, device=device)
        sector_indices = torch.where(
            torch.rand(batch_size, 1, device=device) < 0.5, sector_indices, sector_indices.flip(0)
        )
        sector_indices = sector_indices + torch.randint(
            -self._max_shift_sectors, self._max_shift_sectors + 1, (batch_size, 1), device=device
        )
        rotated_scans = scans.gather(1, sector_indices.clamp(0, self.sectors - 1))
        return (rotated_scans + self._noise_std * torch.randn_like(rotated_scans)).clamp(-0.5, 0.5)
