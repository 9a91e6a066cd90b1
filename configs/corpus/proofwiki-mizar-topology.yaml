description: ProofWiki to Mizar, with training text from topology and lattice theory only
extends: corpus/proofwiki-mizar
data:
  corpus: proofwiki-mizar-topology
