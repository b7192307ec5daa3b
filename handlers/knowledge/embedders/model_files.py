"""Find a model's two files: in a folder, or on the Hugging Face hub and then in its cache."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_CHECKSUMS = (
    "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
)
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"


class Unusable(Exception):
    """The message is for whoever runs the server."""


class ModelFiles(NamedTuple):
    weights: Path
    tokenizer: Path
    checksum: str


def find(model: str) -> ModelFiles:
    folder = Path(model).expanduser()
    if model != DEFAULT_MODEL and (folder.is_absolute() or folder.is_dir() or model[0] == "."):
        paths = _in_folder(folder)
    else:
        paths = _from_hub(model)
    checksums = tuple(map(_checksum, paths))
    if model == DEFAULT_MODEL and checksums != _CHECKSUMS:
        # So that the next try downloads them again.
        for path in paths:
            path.resolve().unlink()
        raise Unusable(f"The files of {model} did not match their checksums, and were deleted.")
    return ModelFiles(*paths, " ".join(checksums))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_folder(folder: Path) -> tuple[Path, Path]:
    if not folder.is_dir():
        raise Unusable("The folder that MCPOLLY_EMBEDDING_MODEL names does not exist.")
    weights = [folder / it for it in _WEIGHTS if (folder / it).is_file()]
    if not (weights and (folder / _TOKENIZER).is_file()):
        raise Unusable(f"The model's folder must hold {_TOKENIZER} and {' or '.join(_WEIGHTS)}.")
    return weights[0], folder / _TOKENIZER


def _from_hub(model: str) -> tuple[Path, Path]:
    from huggingface_hub import hf_hub_download

    revision = _REVISION if model == DEFAULT_MODEL else None
    for cached_only in (True, False):
        for weights in _WEIGHTS[:2]:
            # The hub's client has many kinds of error, and all mean the same here.
            with suppress(Exception):
                first, second = (
                    hf_hub_download(model, it, revision=revision, local_files_only=cached_only)
                    for it in (weights, _TOKENIZER)
                )
                return Path(first), Path(second)
    raise Unusable(
        f"{model} could not be downloaded from Hugging Face, or has no ONNX weights. "
        "MCPOLLY_EMBEDDING_MODEL can also name a folder."
    )
