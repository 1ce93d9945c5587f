"""Fits the people miner's classifier to training.txt, and writes its weights.

    python scripts/people/train.py

Afterwards raise the version of the miner's notes, so that stored runs are read again.
"""

import json
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from distill.miners.people import classifier
from dosing.retrieval.embed import load_embedder

MEANING = 2
"""Scales a unit vector, so that the penalty does not leave all the work to the words."""
FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def examples(name):
    """Each text of a file in this folder, with the label of its section."""
    label = None
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            label = line.strip("[]")
        elif line and label:
            yield line, label


def fit_gate(words, names, labels, label):
    chosen = np.isin(labels, [label, "other"])
    words, wanted = words[chosen], labels[chosen] == label
    model = LogisticRegression(C=3, max_iter=1000)
    unseen = cross_val_predict(model, words, wanted, cv=FOLDS, method="decision_function")
    for least in sorted(
        {classifier.RULES_AND_CORRECTIONS[label], *classifier.PLAIN_RULES.values()}
    ):
        kept, stopped = np.mean(unseen[wanted] >= least), np.mean(unseen[~wanted] < least)
        print(
            f"At {least}, the {label} gate keeps {kept:.0%}, and stops {stopped:.0%} of the others."
        )
    weights = model.fit(words, wanted).coef_[0].round(3).tolist()
    return {"bias": model.intercept_[0].round(3), "words": dict(zip(names, weights, strict=True))}


def main():
    texts, labels = zip(*examples("training.txt"), strict=True)
    classes = np.array([classifier.LABELS.index(label) for label in labels])
    counter = CountVectorizer(analyzer=classifier.features, min_df=2)
    words, names = counter.fit_transform(texts).toarray(), counter.get_feature_names_out()
    rows = np.hstack([words, MEANING * load_embedder().embed(texts)])
    model = LogisticRegression(C=2, max_iter=1000)
    print("Cross-validated, rows are", classifier.LABELS)
    print(confusion_matrix(classes, cross_val_predict(model, rows, classes, cv=FOLDS)))
    by_word, by_meaning = np.hsplit(model.fit(rows, classes).coef_, [len(names)])
    weights = {
        "gates": {
            label: fit_gate(words, names, np.array(labels), label)
            for label in classifier.LABELS[:2]
        },
        "bias": model.intercept_.round(3).tolist(),
        "words": dict(zip(names, by_word.T.round(3).tolist(), strict=True)),
        "meaning": (MEANING * by_meaning).round(3).tolist(),
    }
    Path(classifier.__file__).with_name("weights.json").write_text(json.dumps(weights) + "\n")


if __name__ == "__main__":
    main()
