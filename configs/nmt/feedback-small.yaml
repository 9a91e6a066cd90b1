description: The elaboration feedback loop on Mizar to TPTP, at a size for CPUs
extends: nmt/mizar-tptp-small
model:
  feedback:
    library: ${data.path}
    rounds: 3
    beams: 3
    sources: 5000
