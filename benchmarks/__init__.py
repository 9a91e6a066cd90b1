"""Measurements of speed, memory and calibration. Each module runs with `python -m`."""
