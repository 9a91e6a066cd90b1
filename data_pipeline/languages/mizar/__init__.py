"""The parts of the Mizar parser and of its LaTeX writer."""
