description: The tiny Fusion-in-Decoder on references from demo/retriever
extends: demo/grounded
retriever:
  recipe: demo/retriever
