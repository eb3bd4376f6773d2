"""What `workspace.yaml` and `sdp-dagster dev` load.

SDP_PROJECT names the project (default: `onboarding/`, else the working directory), and SDP_TARGET
its target.
"""

import json
import os

from sdp_dagster import build_definitions, load_registry

_default = "onboarding" if os.path.isdir("onboarding") and not os.path.exists("sdp.yml") else "."
# `sdp-dagster dev` hands its flags on in SDP_DEV_FLAGS.
_flags = {"target": os.environ.get("SDP_TARGET")} | json.loads(os.environ.get("SDP_DEV_FLAGS", "{}"))

defs = build_definitions(load_registry(os.environ.get("SDP_PROJECT") or _default, **_flags))
