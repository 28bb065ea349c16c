"""Fetches the programs that .ci/run uses from conda-forge, once, and prints their folder."""

from deploy.stack.downloads import fetch_from_conda
from deploy.stack.settings import load_download_settings

PACKAGES = (
    "docker-compose==5.5.1",
    "etcd",
    "kubernetes-client==1.34.3",
    "kubernetes-server==1.34.3",
    "openssl",
    "python=3.13",
    "shellcheck==0.11.0",
    "uv",
)

if __name__ == "__main__":
    print(fetch_from_conda(load_download_settings(), "the checks' tools", PACKAGES))
