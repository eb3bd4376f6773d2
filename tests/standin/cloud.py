"""A sandbox project whose target is the stand-in."""

from tests.sandbox import Sandbox
from tests.standin.update import graph

NO_RETRIES = {"configuration": {"pipelines.numUpdateRetryAttempts": "0"}}


class Cloud(Sandbox):
    def __init__(self, folder, workspace):
        super().__init__(folder)
        self.workspace = workspace
        self.script = workspace.script
        self.target = {
            "backend": "databricks",
            "catalog": "main",
            "paths": {"landing": "/Volumes/main/landing"},
            "poll_seconds": 0.05,
            "timeout_minutes": 1,
        }
        self.settings = {"targets": {"dev": self.target}}

    def deploy(self, *flags, status=0):
        return {pipeline["name"]: pipeline for pipeline in self.command("deploy", *flags, status=status)["pipelines"]}

    def pipeline(self, part="bronze", group="g"):
        return self.workspace.named("-".join(filter(None, ["sdp-dev", group, part])))

    def declared(self, part="bronze", group="g"):
        """What the deployed code declares."""
        return graph(self.workspace, self.pipeline(part, group).spec)

    def tables(self, part="bronze", group="g"):
        return sorted(name for name, d in self.declared(part, group)["datasets"].items() if d["kind"] == "table")

    def existing(self, code, **spec):
        """A pipeline that runs someone else's code."""
        self.workspace.put_file("/Workspace/theirs.py", f"import sys\ndp = sys.modules['pyspark.pipelines']\n{code}")
        libraries = [{"notebook": {"path": "/Workspace/theirs.py"}}]
        spec = {"name": "theirs", "catalog": "main", "schema": "b", "libraries": libraries} | spec
        return self.workspace.create({key: value for key, value in spec.items() if value is not None})
