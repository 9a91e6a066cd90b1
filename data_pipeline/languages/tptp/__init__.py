"""First-order formulas in FOF, THF and prefix notation."""
