"""Learn Banking77's intents a few at a time, then answer questions while learning the rest.

    python examples/serve_intents.py banking77/train.csv

The file has the columns text and category (Casanueva et al., PolyAI; CC BY 4.0). The example needs
sentence-transformers. It learns half of the intents and saves the model. A second process loads it.
"""

import argparse
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer

from avalanche_gln.estimators import GLNClassifier

QUESTIONS = ["My new card still has not arrived.", "How long should I boil an egg?"]


def learn(model, sentences, rows, vectors):
    """Seven intents at a time. Row i of ``sentences`` is the model's sample number i."""
    for _, lesson in rows.groupby(rows.number // 7):
        sentences += lesson.text.tolist()
        model.partial_fit(vectors[lesson.index], lesson.category)


def serve(path, rest, held, vectors, encoder):
    model, sentences = joblib.load(path)
    print(f"Loaded {len(model.classes_)} intents.")
    learned = threading.Event()

    def answer_until_learned():
        count = 0
        while not learned.is_set():
            count += len(model.predict(vectors[held.index[:8]]))
        return count

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(answer_until_learned) for _ in range(3)]
        try:
            learn(model, sentences, rest, vectors)
        finally:
            learned.set()
    print(f"Threads gave {[client.result() for client in clients]} answers meanwhile.")
    accuracy = model.score(vectors[held.index], held.category)
    print(f"Accuracy on {len(model.classes_)} intents: {accuracy:.1%}")

    # Abstain beyond the novelty that 95 % of real questions stay below.
    limit = np.quantile(model.novelty(vectors[held.index]), 0.95)
    for question, x in zip(QUESTIONS, encoder.encode(QUESTIONS)[:, None], strict=True):
        if model.novelty(x)[0] > limit:
            print(f"{question} -> I don't know.")
            continue
        (intent,), (confidence,) = model.predict_with_confidence(x)
        print(f"{question} -> {intent} ({confidence:.0%}), because:")
        why = model.explain(x)
        for position, weight in zip(why.positions[0, :3], why.weights[0, :3], strict=True):
            print(f"  {weight:5.2f}  {sentences[position].strip()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    parser.add_argument("--per-intent", type=int, default=40, help="the sentences to use of each")
    parser.add_argument("--model", default="intents.joblib", help="where the model is saved")
    parser.add_argument("--serve", action="store_true", help="be the second process")
    args = parser.parse_args()

    rows = pd.read_csv(args.table).sample(frac=1, random_state=0)
    rows = rows.groupby("category").head(args.per_intent).sort_index().reset_index(drop=True)
    rows["number"] = pd.factorize(rows.category)[0]
    held = rows.groupby("category").sample(frac=0.2, random_state=0)
    first, rest = (part for _, part in rows.drop(held.index).groupby(rows.number >= 35))
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    needed = pd.concat([rest, held]) if args.serve else first
    vectors = np.zeros((len(rows), 384), np.float32)
    vectors[needed.index] = encoder.encode(needed.text.tolist())

    if args.serve:
        return serve(args.model, rest, held, vectors, encoder)
    model, sentences = GLNClassifier(), []
    learn(model, sentences, first, vectors)
    joblib.dump((model, sentences), args.model)
    subprocess.run([sys.executable, __file__, *sys.argv[1:], "--serve"], check=True)


if __name__ == "__main__":
    main()
