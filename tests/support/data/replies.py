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

LEAD_INS = [
    "Sure! Here is the statement:",
    "The theorem below states the claim, with `n` as a natural number.",
    "I put the answer between ``` marks:",
    "### Final answer\n\n1. We need one hypothesis.\n2. It isn't hard to open the namespace (see below).",
    "**Lean 4:**",
]
AFTERWORDS = [
    "This theorem says what was asked. Let me know if you need more!",
    "**Explanation:**\n- `h` is the hypothesis\n- `sorry` stands for the proof",
    "For example:\n```lean\nexample : 1 = 1 := rfl\n#check Nat\n```",
    "Build it with:\n```sh\nlake build\n```",
]
DRAFTS = [
    "theorem draft (n : Nat) : n + 1 = n := by sorry",
    "open Nat\n\ndef double (n : Nat) := n\n\n@[simp] theorem draft : double 1 = 2 := by\n  simp",
    "theorem draft (n : Nat : n =",
]


def indented(margin, text):
    return "".join(margin + line for line in text.splitlines(keepends=True))


def fenced(code, rng):
    fence, language = rng.choice(["```", "```", "````", "~~~"]), rng.choice(["lean", "lean4", "Lean", ""])
    block = f"{fence}{language}\n{code}\n{fence}"
    forms = [block, block, indented("> ", block), "1. The code:\n" + indented("   ", block)]
    if fence == "```":
        forms += [f"It is: {block}", f"```lean\n{code}```"]
    return rng.choice(forms)


def wrapped(code, rng):
    """A reply whose answer is `code`, with any mix of reasoning, prose, drafts, fences, tags and end tokens."""

    def maybe(share=0.5):
        return rng.random() < share

    # A definition after a theorem would be no correction of it.
    drafts = DRAFTS if "theorem " in code else ["def draft : Prop := 1 = 2"]

    def draft():
        return f"A first try:\n{fenced(rng.choice(drafts), rng)}\nThat is wrong."

    parts = [draft() for _ in range(rng.randrange(3))] + [rng.choice(LEAD_INS)] * maybe()
    parts += [fenced(code, rng) if maybe(0.8) else code] + [rng.choice(AFTERWORDS)] * maybe()
    if maybe(0.3):
        parts.insert(rng.randrange(len(parts) + 1), "```")
    text = rng.choice(["\n", "\n\n"]).join(parts)
    if maybe(0.3):
        opening, closing = rng.choice(ANSWER_TAGS)
        text = f"{opening}\n{text}\n{closing}"
    if maybe(0.7):
        opening, closing = rng.choice(REASONING)
        thought = rng.choice([draft(), f"Perhaps\n{DRAFTS[0]}\n", f"Perhaps\n```lean\n{DRAFTS[2]}"])
        text = opening * maybe(0.7) + thought + closing + rng.choice(["", "\n\n"]) + text
    if maybe():
        text += rng.choice(END_TOKENS) + f"\nuser\n{draft()}" * maybe()
    return text.replace("\n", "\r\n") if maybe(0.1) else text
