description: FIRMA's Table 7 with a tiny model from scratch, at a size for CPUs
extends: study/firma-table-7
study:
  title: FIRMA's ablations, from scratch
  recipe: small/firma
