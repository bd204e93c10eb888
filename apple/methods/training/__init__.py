"""The training loop, experiments, run directories and checkpoints."""
