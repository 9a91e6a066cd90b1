"""How open models mark their replies, as their chat templates and the parsers of vLLM and llama.cpp have it."""

REASONING = [
    *((f"<{tag}>", f"</{tag}>") for tag in ("think", "thinking", "reasoning", "thought", "Thought")),
    *((f"<{tag}>", f"</{tag}>") for tag in ("seed:think", "mm:think", "think:opensource")),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("Here is my thought process:", "Here is my response:"),
    ("Here are my reasoning steps:\n", "[BEGIN FINAL RESPONSE]"),
]
ANSWER_TAGS = [
    *((f"<{tag}>", f"</{tag}>") for tag in ("answer", "response", "Output")),
    ("<|begin_of_solution|>", "<|end_of_solution|>"),
    ("<|begin_of_box|>", "<|end_of_box|>"),
    ("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
]
END_TOKENS = [
    *(f"<|{name}|>" for name in ("im_end", "endoftext", "eot_id", "end_of_text", "end", "return", "user", "eos")),
    *("<|END_OF_TURN_TOKEN|>", "<｜end▁of▁sentence｜>", "</s>", "<end_of_turn>", "<turn|>", "<eos>", "<seed:eos>"),
    *("[|endofturn|]", "[e~[", "<|im_start|>"),
]
