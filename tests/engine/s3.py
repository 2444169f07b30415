"""An S3 server on loopback, and an environment in which clients reach nothing else."""

import contextlib
import http.client
import os
import re
import subprocess
import time

SECRET = "dummy-secret"


def client_environment(port):
    unset = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_"))}
    return unset | {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


@contextlib.contextmanager
def moto_server(program, log):
    """Gives the server's process and port. It has one bucket, `cache`."""
    with log.open("w") as file:
        server = subprocess.Popen(
            [program, "-H", "127.0.0.1", "-p", "0"], env=client_environment(0), stdout=file, stderr=file
        )
    try:
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        request(int(found[1]), "PUT", "/cache")
        yield server, int(found[1])
    finally:
        server.kill()
        server.wait()


def request(port, method, path, body=None):
    """moto checks no signature, but treats a request without one as anonymous."""
    signed = "AWS4-HMAC-SHA256 Credential=dummy/20200101/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=0"
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, {"Authorization": signed})
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()
