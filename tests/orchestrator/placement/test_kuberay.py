"""The shipped RayJob, as Ray's autoscaler and stepsweep would read it. No Kubernetes is run."""

import shlex
from pathlib import Path

import pytest
import yaml

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve

MANIFEST = Path(__file__).parents[3] / "examples/kuberay/rayjob.yaml"


@pytest.mark.cluster
def test_the_autoscaler_can_fit_every_model_and_the_run_is_on_the_claim():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    claim, job = yaml.safe_load_all(MANIFEST.read_text())
    config, cluster = (
        resolve(compose_tree(shlex.split(job["spec"]["entrypoint"])[1:])),
        job["spec"]["rayClusterSpec"],
    )
    resource = {"metadata": {"name": "test", "namespace": "test"}, "spec": cluster}
    pods = _derive_autoscaling_config_from_ray_cr(resource)["available_node_types"]["gpu"]
    assert cluster["enableInTreeAutoscaling"] and pods["min_workers"] == 0 < pods["max_workers"]
    assert pods["resources"]["GPU"] >= max(model.config.serve.gpus for model in config.models)
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        volume, mount = pod["volumes"][0], pod["containers"][0]["volumeMounts"][0]
        assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
        assert volume["name"] == mount["name"] and Path(config.out).is_relative_to(mount["mountPath"])
