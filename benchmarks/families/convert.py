"""Write a checkpoint that has no tokenizer as a bf16 GGUF file, with llama.cpp's own converter.

Its command needs a real tokenizer, so this calls the same steps without that one. Run it as
`python convert.py FOLDER FILE`, with llama.cpp's source and its `gguf-py` on PYTHONPATH.
"""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import torch


@torch.inference_mode()
def convert(checkpoint: Path, out: Path, scratch: Path) -> None:
    conversion, gguf = import_module("conversion"), import_module("gguf")
    config = json.loads((checkpoint / "config.json").read_bytes())
    for path in checkpoint.iterdir():
        (scratch / path.name).symlink_to(path.resolve())
    # Gemma's converter cuts the table to the number of tokens in this file.
    tokens = {"model": {"vocab": list(range(config["vocab_size"]))}, "added_tokens": []}
    (scratch / "tokenizer.json").write_text(json.dumps(tokens), "utf-8")
    kind = conversion.get_model_class(config["architectures"][0])
    kind.no_mtp = True  # the converter's --no-mtp: there is no layer that guesses a second token
    model = kind(scratch, gguf.LlamaFileType.MOSTLY_BF16, out)
    model.prepare_tensors()
    conversion.ModelBase.prepare_metadata(model, vocab_only=False)
    writer = model.gguf_writer
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.write_header_to_file(path=out)
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        convert(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder))
