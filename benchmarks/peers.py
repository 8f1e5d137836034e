"""ONNX Runtime and OpenVINO as a user would run an export: untuned, and without torch.

`python -m benchmarks.peers RUNTIME FILE.onnx PHOTO...` prints each photo's answer. Without a
photo it serves the answers by HTTP, and prints its address.
"""

import os
import socket
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

# Both report to their makers from the moment that they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

RUNTIMES = ("ONNX Runtime", "OpenVINO")


def _run(runtime: str, graph: str) -> Callable[[np.ndarray], Any]:
    if runtime == "ONNX Runtime":
        import onnxruntime

        session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        return lambda image: session.run(None, {"image": image})
    import openvino

    core, compiled = openvino.Core(), {}

    def run(image: np.ndarray) -> Any:
        # It is a fifth quicker on a graph of one size.
        if image.shape not in compiled:
            (model := core.read_model(graph)).reshape(list(image.shape))
            compiled[image.shape] = core.compile_model(model, "CPU")
        return compiled[image.shape](image).to_tuple()

    return run


def answering(runtime: str, graph: str) -> Callable[[Any], float]:
    """Return the function from a photo's file to its count, or to its boxes' sum of scores."""
    run = _run(runtime, graph)

    def answer(photo: Any) -> float:
        outputs = run(np.asarray(Image.open(photo).convert("RGB")))
        return float(outputs[0] if len(outputs) == 2 else outputs[1].sum())

    return answer


def serve(answer: Callable[[Any], float]) -> None:
    """Run the least server that a peer needs."""
    import uvicorn
    from fastapi import FastAPI, UploadFile

    def post(file: UploadFile) -> dict[str, float]:
        return {"count": answer(file.file)}

    (app := FastAPI()).post("/api/{verb}")(post)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Open http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    answer, photos = answering(*sys.argv[1:3]), sys.argv[3:]
    print(*map(answer, photos), sep="\n") if photos else serve(answer)
