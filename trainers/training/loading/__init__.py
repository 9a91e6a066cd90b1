"""The model on its way in and out of training."""
