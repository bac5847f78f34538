"""The Flower ServerApp: rounds, checkpoints and model release."""
