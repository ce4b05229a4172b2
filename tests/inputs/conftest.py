from tests.storage.conftest import hadoop_folder

__all__ = ["hadoop_folder"]
