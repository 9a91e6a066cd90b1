description: UNMT on ProofWiki to Mizar
extends: [corpus/proofwiki-mizar, unmt/parallel]
