"""python converter.py FOLDER [the converter's own arguments]

Runs the converter in llama.cpp's FOLDER. It was written for transformers 4, and reads a model's config
through transformers 5, which has moved the settings of the rotary embedding. Left alone it would drop them
without a word, and the model would get worse as its text grew.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

# Raise it whenever weights would be converted otherwise, so that neither a cache nor a run mixes the two.
CONVERSION = 2


def with_rope_keys(config: dict[str, Any]) -> dict[str, Any]:
    """The config, and each that it holds, with `rope_parameters` under the earlier keys too."""
    config = {key: with_rope_keys(each) if isinstance(each, dict) else each for key, each in config.items()}
    parameters = config.get("rope_parameters") or {}
    # Where each kind of layer has its own, the earlier keys were those of the layers that see everything.
    scaling = dict(parameters.get("full_attention") or parameters)
    for key in ("rope_theta", "partial_rotary_factor"):
        if key in scaling:
            config[key] = scaling.pop(key)
    if scaling.get("rope_type", "default") != "default":
        config["rope_scaling"] = scaling
    return config


def main() -> None:
    sys.path.insert(0, sys.argv.pop(1))
    converter = importlib.import_module("convert_hf_to_gguf")
    load = converter.ModelBase.load_hparams

    def load_whole(folder: Path) -> dict[str, Any]:
        # The file also holds the keys that only one family of models had, such as rotary_pct.
        return with_rope_keys(json.loads((folder / "config.json").read_bytes()) | load(folder))

    converter.ModelBase.load_hparams = staticmethod(load_whole)
    converter.main()


if __name__ == "__main__":
    main()
