"""The final answer of a worked solution or a reply, as LaTeX. Nothing is evaluated here."""

import re
from typing import NamedTuple

from evaluators.cleaning.marks import passages

LONGEST_ANSWER = 2_000
"""Characters of an answer, and of the end of a reply in which an unmarked one is looked for."""

_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*+\{| ++(?P<unbraced>[^\s${}\\]++))")
_BRACES = re.compile(rf"(?P<box>{_BOX.pattern})|\\.|[{{}}]", re.S)
_HASHES = re.compile(r"(?<!#)#### ?(?!#)([^\n]*+)")
_STATED = re.compile(r"\b(final )?answer(?: is\b|\**+:)[\s:*]*+(?=([^\n]{0,500}))", re.I)
_SENTENCE_END = re.compile(r"\.\**+\s|\s?I hope\b")
# In prose, math-verify misses a number after `\$`, and takes the first one after "answer", even "To answer,".
_MISLEADING = re.compile(r"\\\$|answer(?![^.\n\d]{0,100}?(?:\b(?:is|be)\b|[:=])[\s:*]*+[-\d$\\])", re.I)
_DELIMITERS = re.compile(r"(?<!\\)(?:\$|\\[()\[\]])")
# Between two boxes: the words by which the second takes the place of the first, and by which it stands beside it.
_CORRECTS = re.compile(
    r"\b(?:wait|actually|no|not|but|correct\w*|wrong|rather|instead|mean|sorry|oops|final\w*|so|therefore|thus"
    r"|hence)\b|\A\W*(?:=|\\approx)\s*\Z",
    re.I,
)
_HEDGES = re.compile(r"\b(?:or|maybe|perhaps|possibly|alternatively|also|could|might)\b", re.I)
_JOINS = re.compile(
    r"\A[^.!?\n]*(?:[,;]|\band\b)[^.!?\n]*\Z|\A(?:\\[a-z]++|[^a-zA-Z])*+(?:[a-zA-Z]\W*+\d?\W*+)?\Z"
)
_NEAR = 70

_IN_MATH = re.compile(r"\\(?:text\w*|math\w+|mbox|operatorname|begin|end)\s*+\{[^{}]*+\}|\\[a-zA-Z]++")
_FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|exp|sqrt|max|min|mod|inf|infinity|and|percent|abcd?"
_WORD = re.compile(
    rf"(?<![^\s(*/])(?!(?:{_FUNCTIONS})\b)(?:(?=[a-z]*[aeiou])[a-z]{{3,}}+|i[fnst]|a[nst]|[bw]e|[nst]o|o[fn])"
    r"(?:['-][a-z]++)?(?![^\s.,:;!?*)])|[^\W\d\u0000-\u03ff\u2000-\u2bff]{2}",
    re.I,
)
_NOT_MATH = re.compile(r"\.\s|</|&[a-z]++;|\x1b")  # a full stop, HTML, or a terminal's colours
_NUMBER = r"[-−+]?(?:\\?\$|[€£¥₹])?\s?\d[\d,]*+(?:\.\d++)?"
_UNIT = r"(?:[kcm]m|ft|in|yd|mi|m(?=/))(?:[²³]|\^[23]|/[hs])?"
_WITH_UNIT = re.compile(
    rf"({_NUMBER}) (?!.*(?:illion|thousand|hundred|dozen|percent|\b(?:is|or|and)\b))(?:{_UNIT}|([a-z ]{{3,24}}))"
)
_PHRASE = re.compile(r"[a-z]++|no (?:real )?solutions?|does not exist|all real numbers|infinitely many", re.I)
_YES_OR_NO = re.compile(r"yes|no|true|false", re.I)
_CHOICE = re.compile(r"(?:\\(?:text|math)\w*\s*+\{\s*+)?\(([A-E])\)(?:\s|\\[ ,;]|~|\}|\\q?quad)++(.+)", re.S)
# What people type, and LaTeX's parser misreads or refuses.
_TYPED = [
    (re.compile(pattern), latex)
    for pattern, latex in (
        (r"[€£¥₹]", ""),
        (r"(?<=\d)(?<![\^_]\d)(?:\s|\\[, ])(?=\d{3}(?!\d))", ""),
        (r"\A(-?\d++(?:\.\d++)?)e([-+]?\d++)\Z", r"\1E\2"),
        (r"\A(-?\d++) (\d++)/(\d++)\Z", r"\1\\frac{\2}{\3}"),
        (r"(?:\*\*|\^(?=-))(-?\d++)", r"^{\1}"),
        (r"\*\*", "^"),
        (r"(?<![a-zA-Z\\])pi\b", r"\\pi "),
        (r"√\(([^()]*+)\)|√(\d++|[a-z])", r"\\sqrt{\1\2}"),
        ("²", "^2"),
        ("³", "^3"),
        ("°", r"^\\circ"),
    )
]


class Final(NamedTuple):
    texts: tuple[str, ...]
    """One, or the letter and the content of a choice."""
    is_prose: bool = False
    """Whether the text is the end of a reply that marks no answer."""

    @property
    def is_word(self) -> bool:
        return bool(re.fullmatch(r"[a-zA-Z ]{4,}", self.texts[0])) and not _YES_OR_NO.fullmatch(self.texts[0])


def _as_latex(text: str) -> str:
    text = _DELIMITERS.sub("", text).strip().removesuffix(".").strip()
    if found := _WITH_UNIT.fullmatch(text):
        text = found[1] if not found[2] or _WORD.search(found[2]) else text
    for pattern, latex in _TYPED:
        text = pattern.sub(latex, text)
    return text.strip()


def _final(text: str) -> Final | None:
    if len(text) > LONGEST_ANSWER or not (text := _as_latex(text)).strip(" ?!.…-_*"):
        return None
    if choice := _CHOICE.fullmatch(text):
        content = choice[2].removesuffix("}" * (choice[2].count("}") > choice[2].count("{")))
        return Final((choice[1], *filter(None, [_as_latex(content)])))
    return Final((text,))


def _bare(text: str) -> Final | None:
    """Where all of the text is an answer, and no sentence."""
    text = text.strip().removesuffix(".").strip("*` ").removesuffix(".")
    if len(text) > LONGEST_ANSWER or text.lower() in ("n/a", "nan", "null"):
        return None
    inside = _DELIMITERS.split(text)
    is_formula = sum(map(bool, inside)) == 1 and not (inside[0] or inside[-1])
    words = _IN_MATH.sub("_", text)
    is_prose = _WORD.search(words) or _NOT_MATH.search(words) or ("\n" in text and "\\begin" not in text)
    is_short = (
        _PHRASE.fullmatch(text) or _WITH_UNIT.fullmatch(text) or (_CHOICE.fullmatch(text) and "\n" not in text)
    )
    return _final(text) if is_formula or is_short or not is_prose else None


def _boxes(text: str) -> list[tuple[int, int, str]] | None:
    """The start, end and content of each that holds anything. None if the last is never closed."""
    first = _BOX.search(text)
    boxes, box, depth = [], None, 0
    for token in _BRACES.finditer(text, first.start()) if first else ():
        if token["unbraced"]:
            boxes.append((*token.span(), token["unbraced"]))
        elif token["box"]:
            box, depth = token, 1  # of nested boxes, the inner one
        elif box and not (depth := depth + (token[0] == "{") - (token[0] == "}")):
            content = text[box.end() : token.start()].strip()
            boxes += [(box.start(), token.end(), content)] * bool(content)
            box = None
    return None if box else boxes


def _stand_together(between: str) -> bool:
    between = _DELIMITERS.sub("", between)
    if len(between) > _NEAR or _CORRECTS.search(between):
        return False
    return bool(_HEDGES.search(between) or _JOINS.search(between))


def _last_boxes(text: str, boxes: list[tuple[int, int, str]]) -> str:
    """Boxes that stand together are one answer, a list: right for two roots, and wrong for two guesses."""
    first = len(boxes) - 1
    while first and _stand_together(text[boxes[first - 1][1] : boxes[first][0]]):
        first -= 1
    return ", ".join({"".join(content.split()): content for *_, content in boxes[first:]}.values())


def _marked(text: str, after_box: bool) -> Final | None:
    """The last answer after `####`, or after words such as "the answer is"."""
    found = []
    for line in _HASHES.finditer(text):
        # It also starts a heading, which is no number and has text under it.
        if line.end() == len(text) or re.fullmatch(_NUMBER, line[1].strip()):
            found.append((line.start(), line[1]))
    is_plain = not (found or after_box)
    only_words = not re.search(r"[\d$]", text)
    for stated in reversed(list(_STATED.finditer(text))):
        said = _SENTENCE_END.split(stated[2], maxsplit=1)[0].strip(" .*")
        is_verdict = re.fullmatch(r"[a-zA-Z ]{2,}", said) and not _YES_OR_NO.fullmatch(said)  # "is correct"
        if (stated[1] or is_plain) and not (is_verdict and (after_box or not only_words)):
            found.append((stated.start(), said))
            break
    return _bare(max(found)[1]) if found else None


def final_answer(reply: str, is_reference: bool = False, is_cut_off: bool = False) -> Final | None:
    """A reference must mark its answer or be one. A reply that was cut off must have finished marking it."""
    said, cause = passages(reply.replace("\r\n", "\n"))
    if not said or cause == "reasoning_cut_off" or (boxes := _boxes(text := said[-1].strip())) is None:
        return None
    rest = text[boxes[-1][1] if boxes else 0 : text.rfind("\n") + 1 if is_cut_off else None]
    if marked := _marked(rest, bool(boxes)):
        return marked
    if boxes:
        return _final(_last_boxes(text, boxes))
    if is_cut_off:
        return None
    if (bare := _bare(text)) or is_reference:
        return bare
    end = text[-LONGEST_ANSWER:]
    end = end.split("\n", 1)[-1] if end != text else end
    return Final((_MISLEADING.sub("", end),), is_prose=True)
