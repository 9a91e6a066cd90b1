description: The T5-small of small/closed-book with up to 8 gold references
extends: small/closed-book
model:
  references: 8
