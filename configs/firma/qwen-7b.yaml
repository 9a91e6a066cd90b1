description: FIRMA on Qwen2.5-Math-7B-Instruct in 4 bits, the paper's primary configuration
family: firma # its defaults are the paper's appendix B.3
data: # appendix B.1
  path: internlm/Lean-Workbook
  extra_train:
    - path: AI4M/less-proofnet-lean4-ranked
  valid_path: UDACA/proofnet-v2-lean4
  test_path: UDACA/proofnet-v2-lean4
model:
  name: Qwen/Qwen2.5-Math-7B-Instruct
  quantization: 4bit
eval:
  precision: auto
  round_trip: true
