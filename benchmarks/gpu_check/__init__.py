"""`make gpu-check`: all that trains or decodes, on one device, with no Ray, network or outside data."""
