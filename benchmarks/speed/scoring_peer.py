"""The peer of `benchmarks.scoring`: the same comparison with sacrebleu, rouge-score, rapidfuzz and SciPy.

Usage: python -m benchmarks.speed.scoring_peer A.jsonl B.jsonl
"""

import json
import sys
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from rouge_score import rouge_scorer, tokenize
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest
from scipy import stats

RESAMPLES = 1000


def main(files: list[str]) -> None:
    systems = [list(map(json.loads, Path(file).read_bytes().splitlines())) for file in files]
    references = [row["reference"] for row in systems[0]]
    named = [(file, [row["prediction"] for row in rows]) for file, rows in zip(files, systems, strict=True)]
    # Given the references when they are made, the metrics count their n-grams once for both systems.
    metrics = {"bleu": BLEU(references=[references]), "chrf": CHRF(references=[references])}
    _, results = PairedTest(named, metrics, None, test_type="bs", n_samples=RESAMPLES)()
    scores = {"bleu": [r.score for r in results["BLEU"]], "chrf": [r.score for r in results["chrF2"]]}
    rouge = rouge_scorer.RougeScorer(["rougeL"])
    wanted = [tokenize.tokenize(text, None) for text in references]
    by_row = {
        "rouge_l": [
            [100 * rouge.score(*pair)["rougeL"].fmeasure for pair in zip(references, texts, strict=True)]
            for _, texts in named
        ],
        "edit": [
            [
                Levenshtein.distance(tokenize.tokenize(text, None), tokens)
                for text, tokens in zip(texts, wanted, strict=True)
            ]
            for _, texts in named
        ],
    }
    for name, (a, b) in by_row.items():
        difference = np.subtract(a, b)
        stats.bootstrap((difference,), np.mean, n_resamples=RESAMPLES, batch=100, method="percentile")
        stats.ttest_rel(a, b)
        stats.wilcoxon(a, b)
        scores[name] = [float(np.mean(a)), float(np.mean(b))]
    print(json.dumps(scores))


if __name__ == "__main__":
    main(sys.argv[1:])
