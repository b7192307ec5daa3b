"""The worker: it answers each line of JSON texts with a line of vectors, until its input ends."""

import os
import sys

import numpy as np
import onnxruntime
import orjson
from tokenizers import Tokenizer

from mcpolly.events.vector_math import blend
from mcpolly.handlers.knowledge.embedders.model_files import ModelFiles, Unusable, find

_WINDOW = 256


class Model:
    def __init__(self, files: ModelFiles) -> None:
        options = onnxruntime.SessionOptions()
        # One core, so that a small server keeps the other.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            files.weights, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [it.name for it in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(files.tokenizer)).compile()

    def embed(self, text: str) -> bytes:
        """The mean of its tokens. A text that overflows the window is read in equal parts."""
        first, *tokens, last = self._tokenizer.encode(text, padding=None, truncation=None).ids
        parts = np.array_split(np.array(tokens, np.int64), -(-len(tokens) // (_WINDOW - 2)) or 1)
        return blend((1, self._summed([first, *part, last])) for part in parts)

    def _summed(self, tokens: list[int]) -> list[float]:
        # Never in a batch: a quantised model's result would depend on the other texts.
        ids = np.array([tokens], np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        states = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return list(states[0].sum(axis=0).tolist())


def _say(**answer: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(answer) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        files = find(sys.argv[1])
        model = Model(files)
        for line in sys.stdin.buffer:
            vectors = [model.embed(text).hex() for text in orjson.loads(line)]
            _say(edition=files.checksum, vectors=vectors)
    except Unusable as problem:
        _say(problem=str(problem))
    except Exception as error:
        _say(problem=f"The model cannot be run as a sentence embedder ({type(error).__name__}).")


if __name__ == "__main__":
    main()
