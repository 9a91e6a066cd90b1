description: The same tiny model with no references, to compare with demo/grounded
extends: demo/grounded
model:
  references: 0
