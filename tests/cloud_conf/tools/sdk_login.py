"""Prints the login that openstacksdk would send to Keystone, as JSON under cloud.conf's names.

Usage: sdk_login.py CLOUD [REGION]. Nothing is sent.
"""

import json
import sys
from typing import Any, NoReturn

from keystoneauth1 import exceptions, session
from openstack.config.loader import OpenStackConfig


class Intercepted(Exception):
    """Carries the body of the login request."""


class Offline(session.Session):
    def request(self, url: str, method: str, *args: Any, **kwargs: Any) -> NoReturn:
        if method == "POST":
            raise Intercepted(kwargs["json"]["auth"])
        # Without an answer to its discovery, the library takes the version from the URL.
        raise exceptions.ConnectFailure(url)


def named(prefix: str, thing: dict[str, Any]) -> dict[str, str]:
    """The ID or the name of a user, project or credential, and of its domain."""
    found = {f"{prefix}-{key}": thing[key] for key in ("id", "name") if key in thing}
    if "domain" in thing:
        found |= named(f"{prefix}-domain", thing["domain"])
    return {key.replace("user-name", "username"): value for key, value in found.items()}


def login(request: dict[str, Any]) -> dict[str, str]:
    identity, scope = request["identity"], request.get("scope", {})
    if "password" in identity:
        user = identity["password"]["user"]
        found = {"password": user["password"]}
    else:
        credential = identity["application_credential"]
        user = credential.get("user", {})
        found = {"application-credential-secret": credential["secret"]} | named("application-credential", credential)
    found |= named("user", user) | named("tenant", scope.get("project", {}))
    return found | named("trust", scope.get("OS-TRUST:trust", {}))


def main(name: str, region: str = "") -> None:
    cloud = OpenStackConfig().get_one(name, region_name=region)
    plugin = cloud.get_auth()
    assert plugin is not None
    try:
        plugin.get_token(Offline())
    except Intercepted as request:
        settings = login(request.args[0])
    verify, cert = cloud.get_requests_verify_args()
    cert_file, key_file = cert if isinstance(cert, tuple) else (cert, cert)
    connection = {
        "auth-url": cloud.get_auth_args()["auth_url"],
        "region": cloud.get_region_name(),
        "os-endpoint-type": str(cloud.get_interface()).removesuffix("URL"),
        "tls-insecure": None if verify else "true",
        "ca-file": verify if isinstance(verify, str) else None,
        "cert-file": cert_file,
        "key-file": key_file,
    }
    print(json.dumps(settings | {key: value for key, value in connection.items() if value}))


if __name__ == "__main__":
    main(*sys.argv[1:])
