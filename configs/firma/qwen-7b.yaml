description: FIRMA on Qwen2.5-Math-7B-Instruct in 4 bits, the paper's primary configuration
family: firma # its defaults are the paper's appendix B.3
data:
  path: internlm/Lean-Workbook # Tables 2 to 4 are scored on it; a tenth is held out for testing
model:
  name: Qwen/Qwen2.5-Math-7B-Instruct
  quantization: 4bit
eval:
  precision: auto
  round_trip: true
