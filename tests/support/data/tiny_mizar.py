"""An invented library in the layout of the MML, with ProofWiki pages and an aligned table to match."""

import json

from tests.support.jobs import write_jsonl

ENVIRON = "environ\n vocabularies TOY;\nbegin\nreserve x, y for set;\n"
SET = '<Typ kind="M" nr="1"><Cluster/></Typ>'
CONSTRUCTORS = f"""<Constructors><Signature/>
<Constructor kind="M" nr="1"><ArgTypes/></Constructor>
<Constructor kind="R" nr="1"><ArgTypes>{SET * 2}</ArgTypes></Constructor>
<Constructor kind="R" nr="2"><ArgTypes>{SET * 2}</ArgTypes></Constructor></Constructors>"""
NOTATIONS = f"""<Notations><Signature><ArticleID name="HIDDEN"/></Signature>
<Vocabularies><Vocabulary><ArticleID name="HIDDEN"/></Vocabulary></Vocabularies>
<Pattern kind="R" nr="3" constrkind="R" constrnr="2"><Format kind="R" symbolnr="3" argnr="2" leftargnr="1"/>
<ArgTypes>{SET * 2}</ArgTypes><Visible><Int x="1"/><Int x="2"/></Visible></Pattern></Notations>"""

ALIGNED_THEOREM = "for A,B being set st A is roomy & B c= A holds A\\/B is roomy"
TOPOLOGY_ARTICLE = f"""{ENVIRON}
theorem Th1:
  for A, B being set st A is roomy &
  B c= A holds A \\/ B is roomy
proof
  let A, B be set;
  now thus 701 in A; end;
  thus 702 in B by TARSKI:1;
end;
theorem 801 in x;
Lm1: for P, Q be set st P is roomy & Q c= P holds P \\/ Q is roomy by Th1;
theorem 802 in x;
theorem x c= x \\/ 703;
theorem 704 c= y;
"""
ALIGNED = [
    {
        "latex": "Let $A$ be a roomy set.\nLet $B\\subseteq A$.\n"
        "Then $A \\cup B$ is roomy in the strongest possible sense of the word.",
        "mizar": f"theorem {ALIGNED_THEOREM};",
        "title": "Union is Roomy",
        "mizar_name": "",
    },
    {"latex": "Every set is small.", "mizar": "x c= x\\/703", "title": "Old Title", "mizar_name": ""},
    {"latex": "It has been reworded.", "mizar": "y c= 9", "title": "Reworded", "mizar_name": "TOPS_1:2"},
]
PAGES = {
    "Union is Roomy": (["Take a roomy set, leak."], ["Proof of it, leak."]),
    "Union is Roomy/Proof 2": ([], ["Another proof, leak."]),
    "New Title": (["Every  set is [[Definition:Small|small]]."], ["Its proof, leak."]),
    "Open Sets": (
        ["Let $T$ be a topological space.", "Let $B \\subseteq  A$"],
        [
            "Hence $\\ds A \\cup {B}$ is roomy in the strongest possible sense of the word, a leak.",
            "Let $T$ be a topological space.",
        ],
    ),
    "Union is Roomy Twice": (["Primes are odd. Most of them."], []),
}


def write_pages(file, categories=None):
    theorems = [
        {"id": n, "title": title, "contents": statement, "proofs": [{"contents": proof}]}
        | {"categories": (categories or {}).get(title, [])}
        for n, (title, (statement, proof)) in enumerate(PAGES.items())
    ]
    file.write_text(json.dumps({"dataset": {"theorems": theorems}}))
    return file


def write_library(folder):
    """Ten articles of three theorems each, with formulas for two, and one article of topology."""
    files = {"mml.vct": "#HIDDEN\nR<>\nRin\n#TOY\nVroomy\nRc=\nO\\/ 32\n", "mml.lar": "tops_1\n"}
    files |= {
        "prel/h/hidden.dco": CONSTRUCTORS,
        "prel/h/hidden.dno": NOTATIONS,
        "mml/tops_1.miz": TOPOLOGY_ARTICLE,
    }
    files["abstr/tops_1.abs"] = (
        f"{ENVIRON}theorem :: TOPS_1:1\n{ALIGNED_THEOREM};\ntheorem :: TOPS_1:2\n704 c= y;\n"
    )
    formulas = ["fof(t1_absent,axiom,r2_hidden(1,2))."]
    for article in range(10):
        numbers = {n: 10 * article + n for n in (1, 2, 3)}
        files[f"mml/toy_{article}.miz"] = ENVIRON + "".join(
            f"theorem {k} in x by Lm1;\n" for k in numbers.values()
        )
        files[f"abstr/toy_{article}.abs"] = ENVIRON + "".join(
            f"theorem :: TOY_{article}:{n}\n {k} in x;\n" for n, k in numbers.items()
        )
        formulas += [f"fof(t{n}_toy_{article},axiom,![A]:r2_hidden({numbers[n]},A))." for n in (1, 2)]
    files["mml/toy_0.miz"] += "theorem in in in;\n"
    for name, text in (files | {"mizar40_formulas.p": "\n".join(formulas)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def corpus_keys(recipe, folder):
    """The overrides that give a `corpus/` recipe these files."""
    keys = [f"data.path={write_library(folder / 'library')}"]
    if "proofwiki" not in recipe:
        return [*keys, "data.valid_rows=4", "data.test_rows=2"]
    pages, aligned = write_pages(folder / "pages.json"), write_jsonl(folder / "aligned.jsonl", ALIGNED)
    return [*keys, f"data.proofwiki_path={pages}", f"data.aligned_path={aligned}", "data.test_rows=2"]
