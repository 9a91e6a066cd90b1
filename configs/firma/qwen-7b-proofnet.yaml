description: The same with the data of appendix B.1, tested on ProofNet
extends: firma/qwen-7b
data:
  extra_train:
    - path: AI4M/less-proofnet-lean4-ranked
  valid_path: UDACA/proofnet-v2-lean4
  test_path: UDACA/proofnet-v2-lean4
