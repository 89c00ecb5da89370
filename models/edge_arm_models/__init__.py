"""The model catalog, downloads, format conversion and inference backends. Internal to edge-arm."""

import os
import platform

# Official onnxruntime builds send telemetry unless this is set before import. The telemetry API takes effect too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# llama.cpp's threads busy-wait at barriers. With one core busy, OpenMP's default spin count made replies 10 times
# slower than this value, which has no cost on an idle machine. A spin is much shorter on Arm, so Arm keeps the default.
if platform.machine() == "x86_64":
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
