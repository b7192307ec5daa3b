"""Every secret here is fake, and built from pieces so that scanners pass over it."""

import base64
import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpolly.events.redaction import is_secret_name, redact

GONE = "[REDACTED]"
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def url_safe(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def pem(kind="RSA PRIVATE KEY", headers=()):
    body = ["MII" + noise(61), noise(30) + "+/" + noise(32), noise(10) + "=="]
    return "\n".join(
        ["-----BEGIN " + kind + "-----", *headers, *body, "-----END " + kind + "-----"]
    )


HEX = "0123456789abcdef"
UPPER = string.ascii_uppercase + "234567"
UUID = "3f2b8c1e-9d4a-4c7b-8e21-5a6f0b9c7d13"
JWT = ".".join([url_safe(b'{"alg":"HS256"}'), url_safe(b'{"sub":"1234567890"}'), noise(43)])
TOKENS = {
    "mcpolly": "mcp_" + noise(43),
    "mcpolly with edges": "mcp_" + "-" + noise(41) + "_",
    "aws": "AKIA" + noise(16, UPPER),
    "aws temporary": "ASIA" + noise(16, UPPER),
    "google key": "AIza" + noise(35),
    "google access": "ya29." + noise(90),
    "google refresh": "1//0" + noise(60),
    "google client": "GOCSPX-" + noise(28),
    "github": "ghp_" + noise(36),
    "github installation": "ghs_" + "12345_" + JWT,
    "github fine-grained": "github_pat_" + noise(22) + "_" + noise(59),
    "gitlab": "glpat-" + noise(20),
    "gitlab routable": "glpat-" + noise(40) + ".01." + noise(9, HEX),
    "openai": "sk-" + noise(48),
    "openai project": "sk-" + "proj-" + noise(15) + "_" + noise(14) + "-" + noise(90),
    "anthropic": "sk-" + "ant-api03-" + noise(93) + "AA",
    "openrouter": "sk-" + "or-v1-" + noise(64, HEX),
    "hugging face": "hf_" + noise(34, string.ascii_letters),
    "groq": "gsk_" + noise(52),
    "xai": "xai-" + noise(80),
    "perplexity": "pplx-" + noise(48),
    "replicate": "r8_" + noise(37),
    "slack": "xoxb-" + "1234567890-1234567890-" + noise(24),
    "slack app": "xapp-" + "1-A0123-456-" + noise(64, HEX),
    "stripe": "sk_" + "live_" + noise(24),
    "stripe restricted": "rk_" + "test_" + noise(24),
    "npm": "npm_" + noise(36),
    "pypi": "pypi-" + "AgEIcHlwaS5vcmc" + noise(70),
    "webhook signing": "whsec_" + noise(9) + "/" + noise(12) + "+" + noise(20) + "=",
    "jwt": JWT,
    "private key": pem(),
}
# Each has the secret in place of `§`.
COMMANDS = [
    *(f"{it} -u bob:§ x" for it in ("curl.exe", "./curl", "CMD=curl", "\x1b[1mcurl", "\\tcurl")),
    *(f"curl -u {it} x" for it in ("bob:'§'", 'bob:"§"', '"bob":"§"')),
    *(f"curl {it} -u bob:§" for it in ("-H X-Id:$(uuidgen)", "-o C:\\tmp\\x", "-d a\\ b")),
    f"curl -d '{'x' * 5000}' -u bob:§",
    r'curl -d "{\"a\": \"b; c\"}" -u bob:§',
    r'{"command": "curl -d \"{\\\"a\\\":1}\" -u bob:§ x"}',
    *(f"{it} -uroot -p§" for it in ("mysql_upgrade", "mysql5.7", "/opt/db/mysql")),
    *(f"mysql -h {it} -p§" for it in ("mysql", "mysql-primary", "`hostname`", "$(hostname -f)")),
    "mysql -u mysql_admin -p§",
    *(f"curl {it}bob:§ x" for it in ("-u  ", "-u \\\n  ", "-U ", "--proxy-user ", "\\\n\t-u ")),
    *(f"curl {it} -u bob:§" for it in ("x 2>&1", "-d @<(cat f)", "-d $(echo $(date))")),
    *("curl -u :§ https://x", "curl -u §: https://x", "mysql -p$'§' shop"),
    *("mariadb -uroot -p§", "mariadb-dump -p§", "podman login -u bob -p  §"),
    *("sshpass -v -p § ssh host", "sshpass.exe  -p § ssh host"),
    "docker login docker.io -u docker -p §",
]
IN_CONTEXT = [
    *((it, "Tr0ub4dor") for it in COMMANDS),
    ("curl -su 'admin:§' x", "Pa&ss;w0rd"),
    ('curl "https://x?a=1&b=2" \\\n  -u admin:§', "hunter2"),
    ("cd x\n/usr/bin/mysql -p'§' shop", "Tr0ub4dor&3xyz"),
    ("sshpass -p '§' ssh host", "my secret pw"),
    ("mysql -p'§' shop -e 'select 1'", "Zq8vT3xk9\\"),
    ("curl -U pu:§ -u bob:§ x", "Zq8vT3xk9"),
    ("curl -u bob:§ --proxy-user pu:§ x", "Zq8vT3xk9"),
    ("mysql -uroot -p§ shop", r"ab\!Zq8vT3xk9"),
    ("mysql -uroot -p'§' shop", r"ab'\''Zq8vT3xk9"),
    ('mysql -uroot -p"§" shop', r"ab\"Zq8vT3xk9"),
    (r'{"command": "ls\ncurl -u \"bob:§\" x"}', "S3cr3tPw9x"),
    ("curl -sS -u bob:§ https://api.example.org && ls", "S3cr3tPw9x"),
    ("curl --user 'bob:§' https://api.example.org", "hunter2"),
    ("mysqldump -uroot -p§ shop", "S3cr3tPw9x"),
    ('sshpass -p "§" ssh -p 22 host', "S3cr3tPw9x"),
    ("docker login -u bob -p § registry.example.org", "S3cr3tPw9x"),
    ("http://localhost:8080/setup?token=§", "-" + noise(41) + "_"),
    ("Bearer §", noise(30)),
    ("sent bearer §.", UUID),
    ("curl -H 'Authorization: Bearer §' x", "abc123"),
    ("Authorization: Basic §", base64.b64encode(b"user:pass").decode()),
    ('{"Authorization": "Basic §"}', base64.b64encode(b"admin:hunter2").decode()),
    ("authorization: token §", noise(40, HEX)),
    ("postgres://app:§@db/x", "hunter2"),
    ("redis://:§@cache:6379/0", "letmein"),
    ("mysql://root:§@db:3306/x?a=b@c", "p@ss@w0rd"),
    ("amqp://me@example.org:§@mq", "ab/c#d9"),
    ('{"url":"https://u:§@h","to":"a@b.c"}', "12345"),
    ("https://hooks.slack.com/services/§ failed", "T0123ABCD/B0123ABCD/" + noise(24)),
    ("https://discord.com/api/webhooks/§", "123456789012345678/" + noise(68)),
    ("https://x.webhook.office.com/webhookb2/§", f"{UUID}@{UUID}/IncomingWebhook/" + noise(32)),
    ("https://x.logic.azure.com/workflows/1/invoke?sv=1.0&sig=§", noise(43)),
    ("https://api.telegram.org/bot123456789:§/getMe", "AA" + noise(33)),
    ("aws_secret_access_key = §", noise(20) + "/" + noise(19)),
    ("AWS Secret Access Key: §", noise(40)),
    ("AccountName=a;AccountKey=§;EndpointSuffix=x", noise(86) + "=="),
    ("https://a.blob.core.windows.net/c?sp=r&sig=§&se=1", noise(30) + "%2B" + noise(12) + "%3D"),
    ("Server=db;Uid=sa;Pwd=§;", "letmein"),
    ("export API_KEY=§", noise(32, HEX)),
    ("API_KEY=§ make", "abcdefghijkl"),
    ("PGPASSWORD=§ psql", "swordfish"),
    ("DB_PASSWORD=§", "my_secret_password"),
    ("password=§", "password123"),
    ("password: §", "hunter2"),
    ("password: §", "Tr0ub4dor&3"),
    ("**Password:** §", "S3cure!pass"),
    ("login --password § --verbose", "hunter2"),
    ('{"password": "§", "user": "a"}', "correct horse battery staple"),
    ('{"password": "§"}', 'ab\\"cd'),
    ('{"password": "§"}', "пароль"),
    ('{"password": "§"}', "{k3!x<"),
    ('{"password": "§"}', "my-secret-password"),
    ("password = '§'", "secret"),
    ('"{\\"clientSecret\\": \\"§\\"}"', "swordfish"),
    ("env['API_KEY'] = '§'", noise(20)),
    ('api_key: str = "§"', noise(20)),
    ("/cb?access_token=§&state=1", noise(24)),
    ("/cb%3Faccess_token%3D§", noise(24)),
    ("x-api-key: §", UUID),
    ("Cookie: §", "theme=dark; session=" + noise(32)),
    ("İstanbul password=\x1b[31m§\x1b[0m", "hunter2"),
    ("failed\\nauth=§\\nnext", noise(24)),
    ("设置password=§然后", "hunter2"),
    ("\ud83d token=§", noise(24)),
]
HARMLESS = [
    'find /var/lib/mysql -name "*.ibd" -print; gcc mysql_client.c -pthread',
    'curl -u "user:" https://x -H "A: b"',
    "Try `curl x` and `date -u +%H:%M`",
    'export OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$MCPOLLY_API_KEY"',
    "mvn -Dmysql.version=8 -pl core",
    "go test ./store/mysql -parallel 4; gcc -I/usr/include/mysql -pthread",
    "curl -u administrator: https://x",
    "docker run --name mysql -p127.0.0.1:3306:3306 mysql:8",
    "docker run --name curl-test --user 1000:1000 alpine",
    'curl x -H "Date: $(date -u +%H:%M:%S)"',
    "Run docker login and then docker run -p 8080:80 nginx",
    'curl -u "bob:$PASSWORD" https://api.example.org; date -u +%H:%M',
    "mysql -uroot -p shop; mkdir -pv data",
    "docker run --name mysql -p3306:3306 -p 80:80 mysql",
    "sshpass -f secret.txt ssh -p 22 host",
    "",
    "Step 3: running the tests for the billing service, 42 of 108 have passed",
    "commit " + noise(40, HEX),
    "sha256:" + noise(64, HEX),
    "idempotency_key=" + UUID,
    "next_page_token=" + noise(30),
    "/home/me/src/mcp_server/some_long_directory_name/tokens.py:12",
    "src/auth/token.py:120: error",
    "tests/test_auth.py::test_password: PASSED",
    "the bearer of bad news",
    "Bearer token expired",
    "Bearer authentication failed",
    "Authorization: Bearer <token>",
    "Authorization: Bearer $TOKEN",
    "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
    "Basic understanding of tokens",
    "password: incorrect",
    '{"password": "Password is required"}',
    "task-management-system-overview",
    "risk-assessment-" + noise(40, HEX),
    "sk-learn-pipeline-for-the-2024-season",
    "token = get_token()",
    "password=password",
    "connect(user=user, password=self.password2, api_key=settings.S3_KEY)",
    "API_KEY=os.environ['API_KEY']",
    "secret = base64.b64decode(raw)",
    'if password == "hunter2":',
    "def login(password: str, token: Token | None = None):",
    "API_KEY=${API_KEY}",
    "PASSWORD=$DB_PASSWORD",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "API_KEY=your-api-key-here",
    "PASSWORD=********",
    "def sign(private_key: ed25519.Ed25519PrivateKey):",
    'ask("Password:", stream.read(1), "again")',
    "arn:aws:secretsmanager:us-east-1:123456789012:secret:billing-a1b2c3",
    '{"api_key": "OPENAI_API_KEY", "token": "identifier"}',
    "Token: src/lexer/v2/scanner.py",
    "PWD=/home/me/project1",
    "max_tokens=4096 token_count: 12345678",
    "postgres://app:${PASSWORD}@db/x",
    "git@github.com:owner/repo.git",
    "ssh://git@host:22/owner/repo.git",
    "http://host:8080/a@b",
    "http://[::1]:8080/a@b",
    '["http://host:8080","a@b.c"]',
    "docker://node:slim@sha256:" + noise(64, HEX),
    "a key starts with -----BEGIN " + "RSA PRIVATE KEY----- and goes on",
    pem("CERTIFICATE"),
    pem("PUBLIC KEY"),
    "mcp__github__create_pull_request_review_comment_x",
    "mcp__atlassian__getJiraIssueRemoteIssueLinksById",
    "mcp__claude_ai_Google_Drive__list_recent_files_v2",
    "mcp_atlassian_getJiraIssueRemoteIssueLinks_for_project",
    "mcp_aws_s3_list_objects_v2_with_prefix_and_delimiter",
    f"mcp__{UUID}__search",
]


@pytest.mark.parametrize("kind", TOKENS)
def test_a_token_is_found_whatever_comes_before_it(kind):
    escapes = ("\x1b[31m", "\x1b[m", "\\u001b[1;31m", "\\n", "\\t", "%20", "%3D", "\\u5bc6")
    for before in ("", "using ", "(", '"', "密钥是", *escapes):
        for after in ("", ". Next", "\x1b[0m", "です"):
            assert redact(before + TOKENS[kind] + after) == before + GONE + after


@pytest.mark.parametrize(("context", "secret"), IN_CONTEXT, ids=range(len(IN_CONTEXT)))
def test_a_secret_goes_and_its_context_stays(context, secret):
    expected = context.replace("§", GONE)
    assert redact(context.replace("§", secret)) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize("text", HARMLESS, ids=lambda text: text[:40])
def test_text_without_a_secret_is_unchanged(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "key",
    [
        pem("PRIVATE KEY"),
        pem("OPENSSH PRIVATE KEY").replace("\n", "\r\n    "),
        pem("PGP PRIVATE KEY BLOCK", ["Version: 2", ""]),
        pem(headers=["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC," + noise(32, HEX), ""]),
        pem().replace("\n", "\n    12\t"),
    ],
    ids=["plain", "indented", "pgp", "encrypted", "numbered"],
)
def test_a_private_key_goes_whole_even_escaped_or_cut_off(key):
    assert redact(f"read {key} from disk") == f"read {GONE} from disk"
    assert redact(json.dumps({"file": key})) == json.dumps({"file": GONE})
    assert redact(key[: key.index("+/") - 25]) == GONE
    cut = key[: key.index("+/")]
    assert redact(cut + "\nThe rest was lost.") == GONE + "\nThe rest was lost."


def test_no_generated_key_escapes():
    source = random.Random(0)
    keys = ("mcp_" + url_safe(source.randbytes(32)) for _ in range(10_000))
    assert {redact(key) for key in keys} == {GONE}


def test_a_key_is_found_inside_a_longer_name():
    name = "mcp_some_long_snake_case_tool_name_that_goes_on_and_on_"
    assert redact(name + TOKENS["mcpolly"] + "_old") == name + GONE + "_old"


def test_a_snake_case_tool_name_stays_at_any_length():
    name = "mcp_" + "some_long_snake_case_tool_name_" * 5
    for length in range(len(name)):
        assert redact(name[:length]) == name[:length]


def test_a_harmless_value_does_not_hide_the_next_secret():
    text = 'token: "retry with password=§ set", token=None,api_key=§'
    assert redact(text.replace("§", noise(20))) == text.replace("§", GONE)


PIECES = [
    *TOKENS.values(),
    *("password", "token", "API_KEY", "Bearer ", "Basic ", "Cookie", "a://", "hunter2", GONE),
    *("\\n", "%20", "\x1b[0m", *"=:@/ \n\"'-_.&;"),
]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_redacting_twice_changes_nothing_more(text):
    assert redact(redact(text)) == redact(text)


@seeded
@given(st.text(), st.sampled_from(list(TOKENS.values())), st.text())
def test_no_surrounding_text_protects_a_token(before, token, after):
    assert token[-12:] not in redact(f"{before} {token} {after}")


@pytest.mark.parametrize("unit", ["-----BEGIN ", "a://a:", "eyJ", "-eyJ", "token=", "mcp_", " "])
def test_repetitive_text_does_not_hide_a_secret(unit):
    assert redact(unit * 20_000 + "\n" + TOKENS["github"]).endswith("\n" + GONE)


@pytest.mark.parametrize(
    "name",
    [
        *("password", "api_key", "Authorization", "clientSecret", "GITHUB_TOKEN", "X-Api-Key"),
        *("apikey", "APIKey", "PGPASSWORD", "db.pass", "AWS_SECRET_ACCESS_KEY", "private_key"),
        *("Set-Cookie", "SECRET_KEY_BASE", "API_KEY_2", "token", "credentials"),
    ],
)
def test_a_name_can_mark_its_value_secret(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        *("", "max_tokens", "token_count", "key", "idempotency_key", "tokenizer", "tokens"),
        *("author", "public_key", "api_key_id", "secret_name", "password_file", "has_password"),
        *("nextPageToken", "eos_token", "token_type", "pass", "bypass", "PWD", "secretary"),
    ],
)
def test_a_name_that_only_sounds_secret_is_not(name):
    assert not is_secret_name(name)
