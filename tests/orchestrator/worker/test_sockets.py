from orchestrator.config.schema import ModelConfig
from orchestrator.worker.task import sockets_for_each_model


def test_open_files_are_shared_among_models_and_not_among_their_replicas():
    many = ModelConfig("m", base_url=tuple(f"http://host{number}" for number in range(64)))
    assert 9000 < sockets_for_each_model([many], 20_000) < 10_000
    assert 9000 < sockets_for_each_model([ModelConfig("m", base_url="http://host")] * 2, 20_000) < 10_000
