"""Prints how alike each pair of sentences is: python client.py SENTENCE..."""

import argparse

import numpy as np
import tritonclient.http

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--url", default="localhost:8000")
    arguments = parser.parse_args()

    text = np.array([[sentence] for sentence in arguments.sentences], dtype=object)
    tensor = tritonclient.http.InferInput("text", text.shape, "BYTES").set_data_from_numpy(text)
    with tritonclient.http.InferenceServerClient(arguments.url) as client:
        vectors = client.infer("embed", [tensor]).as_numpy("embedding")
    for row in vectors @ vectors.T:
        print(*(f"{cosine:.4f}" for cosine in row))
