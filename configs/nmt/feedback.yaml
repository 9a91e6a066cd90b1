description: The elaboration feedback loop on Mizar to TPTP
extends: nmt/mizar-tptp
model:
  feedback:
    library: ${data.path}
