"""Only the OTLP routes take a key as the password of Basic credentials."""

from base64 import b64encode

import pytest


def build_headers(credentials):
    return {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}


@pytest.mark.parametrize(("path", "expected_status"), [("/v1/logs", 200), ("/api/v1/keys", 401)])
async def test_key_in_basic_credentials_is_accepted_only_for_otlp(api, path, expected_status):
    response = await api.client.post(path, json={}, headers=build_headers(f"mcpolly:{api.key}"))

    assert response.status == expected_status


@pytest.mark.parametrize("credentials", ["mcpolly:mcp_wrong", "mcpolly:", "no colon", "é:é"])
async def test_wrong_or_malformed_basic_credentials_get_401(api, credentials):
    response = await api.client.post("/v1/logs", json={}, headers=build_headers(credentials))

    assert response.status == 401
