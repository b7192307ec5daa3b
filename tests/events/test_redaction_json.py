"""Redaction of parsed JSON. `§` marks a secret."""

import json

import pytest

from mcpolly.events.redaction import REDACTED, redact_json


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ('{"secrets": {"db": "§", "more": {"mail": ["§"]}, "provider": "vault"}}', "windmill"),
        ('{"credentials": {"user": "shop", "db": "§"}}', "windmill"),
        ('{"auth": {"flow": "device", "pass": "§", "password": "§"}}', "Vt83hqz5"),
        ('{"env": [{"name": "SMTP_PASSWORD", "value": "§"}, {"name": "A", "value": "b"}]}', "x"),
        ('{"value": "§", "ParameterKey": "MasterPassword"}', "windmill"),
        ('{"key": "db.password", "value": {"stringValue": "§"}}', "windmill"),
        ('{"args": ["deploy", "--password", "§", "--verbose"]}', "windmill"),
        ('["mysql", "-u", "shop", "-p§", "orders"]', "orange windmill"),
        ('["docker", "login", "-p", "§"]', "windmill"),
        ('["curl", "-u", "shop:§", 1]', "windmill"),
        ('{"headers": [["Authorization", "§"], ["Accept", "text/html"]]}', "Basic c2hvcDp3MW5k"),
        ('{"POSTMARK_KEY": "§", "密码": "§"}', "9f3c2ab1d7e49f3c2ab1d7e49f3c2ab1"),
    ],
)
def test_secret_is_replaced_and_structure_is_kept(template, secret):
    expected = json.loads(template.replace("§", REDACTED))
    assert redact_json(json.loads(template.replace("§", secret))) == expected
    assert redact_json(expected) == expected


def test_numeric_secret_is_replaced():
    value = {"password": 42, "api_key": 47110815, "args": ["--password", 4711]}
    expected = {"password": REDACTED, "api_key": REDACTED, "args": ["--password", REDACTED]}
    assert redact_json(value) == expected


@pytest.mark.parametrize(
    "value",
    [
        {"max_tokens": 5, "input_tokens": 12345678, "token": 50256, "secrets": 3},
        {"pass": 1200, "fail": 0, "password": None, "auth": True, "api_key": ""},
        {"password": {"type": "string", "minLength": 8, "required": True}},
        {"auth": {"method": "oauth2", "flow": "device"}, "token": {"text": "hello"}},
        {"name": "max_tokens", "value": 4096},
        {"fields": ["password", "username"], "args": ["login", "--password", "--verbose"]},
        {"cache_key": "9f3c2ab1d7e49f3c2ab1d7e49f3c2ab1", "feature_key": "new-checkout"},
    ],
)
def test_value_without_a_secret_is_unchanged(value):
    assert redact_json(value) == value


def test_deep_nesting_is_replaced_without_a_recursion_error():
    value = "leaf"
    for _ in range(5000):
        value = [value]
    assert json.dumps(redact_json(value)).strip("[]") == '"[REDACTED]"'
