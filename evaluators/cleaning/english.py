"""The statement in an English reply. Every pattern is bounded, so time is linear."""

import re

from data_pipeline.languages.lean.text import doc_text
from evaluators.cleaning.answer import MOST_PASSES, Answer
from evaluators.cleaning.reply import Reply, read_reply

_LEAN_FILE = re.compile(
    r"\s*+(?:import|open|theorem|lemma|noncomputable|def|abbrev|instance|structure|inductive)\s"
)
_MARK = r"[ \t>#*_]{0,12}+"
_ENDED = r"[*_]{0,3}+(?:[.:][*_]{0,3}+|[ \t\r]*+$)"
_ASSENT = r"(?:sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright)[,.!]"
_IN_ENGLISH = r"(?:english|natural[ -]language|informal(?:ly)?|plain (?:words|language))"
_PHRASE = r"[^\n:$]{0,120}?"
_ANNOUNCEMENT = (
    rf"(?:(?:here(?: is|['’]s)|below is) (?!{_PHRASE}(?:breakdown|explanation|proof)){_PHRASE}"
    rf"\b(?:statement|translation|theorem|version|answer|code|formalization|{_IN_ENGLISH})\b{_PHRASE}(?::|\.$)"
    rf"|(?:the|this|an?|in|translated)\b{_PHRASE}\b(?:{_IN_ENGLISH}|translat(?:es|ed) (?:to|as))\b{_PHRASE}:"
    r"|(?:the|this) (?:given )?lean(?: ?4)? (?:theorem|statement|code) (?:states|says|reads|means)(?: that)?:"
    rf"|(?:{_IN_ENGLISH}|final)(?: (?:statement|translation|version|theorem|answer))?{_ENDED})[*_]{{0,3}}+"
)
_LABEL = (
    r"(?:(?:theorem|problem) statement|statement|translation|theorem|lemma|problem|answer|lean(?: ?4)?)"
    rf"(?: \([^()\n]{{0,60}}\))?{_ENDED}"
)
_LEAD_IN = re.compile(rf"(?:{_MARK}(?:{_ASSENT}|{_ANNOUNCEMENT}|{_LABEL}|-{{3,}}+$)\s*+){{1,8}}", re.I | re.M)
_LATE_LEAD_IN = re.compile(rf"^{_MARK}(?:{_ANNOUNCEMENT}|(?<=[*#])\s?{_LABEL}|(?<=# ){_LABEL})", re.I | re.M)
_MUSING = re.compile(r"\b(?:Lean|Let me|Let['’]s (?:break|analy[sz]e|translate)|I (?:will|need)|I['’]ll)\b")
_AFTERWORD = re.compile(
    rf"(?:^|(?<=[.$?] )){_MARK}(?:(?:Proof(?: [Ss]ketch)?|Solution){_ENDED}|\\begin\{{proof\}}"
    r"|\\(?:textbf|textit|emph)\{(?:Proof|Solution)[.:]?\}"
    r"|(?:Please l|L)et me know\b|(?:I h|H)ope (?:this|that) helps|Feel free to\b"
    r"|Would you like (?:me|an?|the|any|more|further|help|to see)\b"
    r"|If you(?: have any (?:\w{1,10} )?questions| need (?:any|more|further|help)|(?: would|['’]d) like)\b)"
    rf"|^{_MARK}(?:(?:Explanation|Breakdown|(?<=\*\*)Notes?|(?<=# )Notes?){_ENDED}"
    r"|Here(?: is|['’]s) (?:a|an|the) (?:\w{1,20} )?(?:breakdown|explanation|proof)\b)",
    re.M,
)
_WRAPPED = re.compile(
    r'"([^"]*+)"|“([^“”]*+)”|\\begin\{(?:theorem|lemma|problem)\*?\}(.*)\\end\{[a-z*]{5,8}\}', re.S
)


def without_lead_in(text: str) -> str:
    found = _LEAD_IN.match(text)
    return text[found.end() if found else 0 :]


def _unfenced(reply: Reply) -> str:
    """Without the Lean that the model repeated, unless that is all. A diagram in a statement keeps its fence."""
    text, blocks = reply.text, reply.blocks
    echoes = [block for block in blocks if _LEAN_FILE.match(block.text) and ":" in block.text]
    if echoes:
        rest = "".join(Reply(text, blocks=tuple(echoes)).prose).strip()
        return rest if without_lead_in(rest) else echoes[-1].text.strip()
    if blocks and not without_lead_in(before := text[: blocks[0].start].strip()):
        after = text[blocks[0].end :].strip()
        if before or blocks[0].language or not after or _AFTERWORD.match(after):
            return blocks[0].text.strip() or after
    return text


def _english_pass(reply: Reply) -> str:
    text = reply.text
    if (late := _LATE_LEAD_IN.search(text)) and _MUSING.search(text, 0, late.start()):
        reply = read_reply(text[late.start() :]) if without_lead_in(text[late.start() :]) else reply
    text = _unfenced(reply)
    text = without_lead_in(text) or text
    if afterword := _AFTERWORD.search(text, 1):
        text = text[: afterword.start()].rstrip().removesuffix("\n---").strip()
    if wrapped := _WRAPPED.fullmatch(text):
        return wrapped[wrapped.lastindex or 0].strip()
    if all(line.startswith(">") for line in text.split("\n")):
        return "\n".join(line[1:].strip() for line in text.split("\n")).strip()
    return doc_text(text.partition("-/")[0]) if text.startswith("/--") else text


def clean_english(raw: str) -> Answer:
    first = reply = read_reply(text := raw.strip())
    for _ in range(MOST_PASSES):
        if reply.no_answer:
            return Answer("", "", reply.no_answer)
        if (again := _english_pass(reply)) == text:
            return Answer(text, text)
        reply = read_reply(text := again)
    return Answer(first.text, first.text)
