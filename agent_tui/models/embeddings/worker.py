"""The local model's process. It reads lists of texts and writes [kind, value], each as a line of JSON."""

import json
import os
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from agent_tui.util.text import one_line
from agent_tui_sandboxes.network.certificates import tls_context

from .local import REPOSITORY, TOKENIZER, WEIGHTS, is_downloaded
from .protocol import EmbedderUnavailable

MAX_TOKENS = 256
_DOWNLOADING = "Downloading the embedding model"


class Encoder:
    """The ONNX model and its tokenizer."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(4, max(1, (os.cpu_count() or 1) // 2))
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            self._model = onnxruntime.InferenceSession(folder / WEIGHTS, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise EmbedderUnavailable(
                f"The embedding model is damaged. Delete {folder}, and it is downloaded again."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

    def encode(self, text: str) -> list[float]:
        """Embeds one text. No batches: in one, a quantised model's output depends on the other texts."""
        import numpy

        ids = numpy.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = self._model.run(None, inputs)[0][0].mean(axis=0)
        return list((mean / numpy.linalg.norm(mean)).tolist())


def _send(kind: str, value: object) -> None:
    print(json.dumps([kind, value]), flush=True)


def _download(folder: Path) -> None:
    from huggingface_hub import get_session, hf_hub_download, set_client_factory
    from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

    class Bar(tqdm):
        """Sends a download's progress to the parent process instead of drawing it."""

        def __init__(self, **options: Any) -> None:
            options |= {"disable": False, "mininterval": 0.25}
            super().__init__(**options)  # type: ignore[no-untyped-call]

        def display(self, *_: object, **__: object) -> None:
            if self.total and self.total > 1e6:
                _send("progress", f"{_DOWNLOADING}: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB")

    _send("progress", f"{_DOWNLOADING}, once")
    try:
        usual = get_session()  # of httpx or httpx2, by the library's version
        options: dict[str, Any] = {
            "event_hooks": usual.event_hooks,
            "follow_redirects": True,
            "timeout": usual.timeout,
        }
        set_client_factory(lambda: type(usual)(verify=tls_context(), **options))
        folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (TOKENIZER, WEIGHTS):
            hf_hub_download(REPOSITORY, name, local_dir=folder, token=False, tqdm_class=Bar)
    except Exception as error:
        raise EmbedderUnavailable(
            f"The embedding model {REPOSITORY} could not be downloaded ({one_line(str(error), 80)}). "
            'Go online once, or set embedder = "lexical".'
        ) from error
    finally:
        _send("progress", "")


def _listen(requests: SimpleQueue[list[str]]) -> None:
    """Ends the process when its parent closes the pipe or dies, in the middle of a download too."""
    try:
        for line in sys.stdin:
            requests.put(json.loads(line))
    finally:
        os._exit(0)


def main() -> None:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_XET="1")
    requests: SimpleQueue[list[str]] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    folder = Path(sys.argv[1])
    try:
        if not is_downloaded(folder):
            _download(folder)
        encoder = Encoder(folder)
        while True:
            _send("vectors", [encoder.encode(text) for text in requests.get()])
    except EmbedderUnavailable as error:
        _send("error", str(error))
    except Exception as error:
        _send("error", f"The local embedding model failed: {one_line(repr(error))}")
    os._exit(1)


if __name__ == "__main__":
    main()
