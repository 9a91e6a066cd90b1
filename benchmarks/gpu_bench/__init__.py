"""`make gpu-bench`: the training loop beside `Trainer` on one GPU, with no Ray, network or outside data."""
