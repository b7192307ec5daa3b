"""Redaction by label, structure and command. `§` marks a secret, and every secret is fake."""

import json
import random
import string
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mcpolly.events import redaction
from mcpolly.events.redaction import redact

REDACTED = "[REDACTED]"
ALPHANUMERIC = string.ascii_letters + string.digits
HEX = "0123456789abcdef"


def generate_text(source, length, alphabet=ALPHANUMERIC):
    return "".join(source.choices(alphabet, k=length))


def assert_redacted(template, secret):
    expected = template.replace("§", REDACTED)
    assert redact(template.replace("§", secret)) == expected
    assert redact(expected) == expected


VARIABLES = [
    *(f"{name}=§" for name in ("PASS", "GRAFANA_PASS", "ORACLE_PWD", "DB_PW", "PASSWORD_PROD")),
    *(f"{name}=§ make" for name in ("NEO4J_AUTH", "SECRET_STAGING", "GH_PAT", "API_KEY_QA_2")),
    "ENV SMTP_PASSWORD §\nRUN make",
    "setenv LDAP_PASSWORD §",
    "set -x GITEA_TOKEN §",
    '$env:DB_PASSWORD = "§"',
    "DB_PASSWORD ?= §",
    "docker run -e MARIADB_ROOT_PASSWORD=§ -d mariadb",
    "java -Dspring.datasource.password=§ -jar shop.jar",
]
STRUCTURES = [
    "db:\n  password: § # rotated\n  port: 5432",
    "db:\n  password: >-\n    §\n  port: 5432",
    "db:\n  password:\n    §\n  port: 5432",
    "secrets:\n  billing: §\n  name: billing2024\nport: 1",
    '{"secrets": {"billing": "§", "id": "a1b2c3d4"}, "build": "e5f6a7b8"}',
    '{"api_keys": ["§", "§"]}',
    "env:\n  - name: SMTP_PASSWORD\n    value: §\n  - name: PORT\n    value: 25",
    '{"Name": "/shop/db_password", "Type": "SecureString", "Value": "§"}',
    '{"value": "§", "name": "SMTP_PASSWORD"}',
    "ParameterKey=MasterPassword,ParameterValue=§ ParameterKey=Size,ParameterValue=2",
    '<wsse:Password Type="text">§</wsse:Password>',
    "<apiKey>\n  §\n</apiKey>",
    "<password><![CDATA[§]]></password>",
    "<name>fs.password</name>\n<value>§</value>",
    "<key>Password</key><string>§</string>",
    '<property name="password" value="§"/>',
    '<entry key="db.password">§</entry>',
    '<input name="password" type="hidden" value="§">',
    "[client]\npassword = §\nhost = db",
    'password = """§"""',
    "Password=§;Initial Catalog=shop",
    "host=db password=§ dbname=shop",
    "user=a&password=§&remember=1",
    "{user:a,password:§,port:1}",
    'dial "shop:§@unix(/run/db.sock)/shop"',
    "jdbc:oracle:thin:shop/§@db:1521/orders",
    r"postgres:\/\/shop:§@db\/shop",
    "mailer({ user: 'a', pass: '§' })",
    'requests.get(url, auth=("shop", "§"))',
    'builder.setPassword("§")',
    'const password = process.env.DB_PASSWORD || "§";',
    "password: process.env.DB_PASSWORD ?? '§',",
    "page.getByLabel('Password').fill('§')",
    "Password for user shop: §",
    "define('DB_PASSWORD', '§');",
    'os.getenv("SMTP_PASSWORD", "§")',
    'headers.set("X-Api-Key", "§")',
    "machine db.test\n  login shop\n  password §\n",
    "ALTER ROLE shop PASSWORD '§';",
    "CREATE USER shop IDENTIFIED BY '§';",
    "requirepass §",
    "| `SMTP_PASSWORD` | `§` | mail |",
    "the password is §, as before",
    "{&quot;password&quot;:&quot;§&quot;}",
    *(f"{name}: §" for name in ("Пароль", "Passwort", "contraseña", "Mot de passe", "비밀번호")),
    "数据库密码是§，请保存",
    "パスワード：§です",
]
COMMANDS = [
    "curl -u '':§ https://db.test",
    'curl -u "shop:§" https://db.test',
    "curl -d 'try curl now' -u shop:§",
    'curl -H "Accept: */*" \\\n  -u shop:§ https://db.test\nls',
    "http -a shop:§ db.test",
    'mysql -u shop -p"§" orders',
    "docker exec mysql sh -c 'mysql -p§ orders'",
    "sudo /opt/db/mysql -p§",
    "mysqladmin -u root password §",
    "mongosh -u shop -p § orders",
    "redis-cli -h cache -a § --no-auth-warning get x",
    "bcp orders out o.dat -U sa -P§",
    "sqlplus -s shop/§@orders @report.sql",
    "helm registry login r.test -u shop -p §",
    "ldapsearch -x -D cn=admin -w § uid=a",
    "smbclient //files/share -U shop%§",
    "openssl pkcs12 -export -passout pass:§ -in a.pem",
    "keytool -list -storepass § -keystore a.jks",
    "ssh-keygen -t ed25519 -N '§' -f id",
    "unzip -P § a.zip",
    "htpasswd -bc users shop §",
    "rabbitmqctl add_user shop §",
    "gh secret set DEPLOY -b § --repo a/b",
    "aws configure set aws_secret_access_key §",
    "aws ssm put-parameter --name db_password --value §",
    'ConvertTo-SecureString "§" -AsPlainText',
    "echo § | docker login -u shop --password-stdin",
    'printf "%s" "§" | sudo -S true',
    "['mysql', '-u', 'shop', '-p§', 'orders']",
    '["curl", "-u", "shop:§", "https://db.test"]',
    '["deploy", "--password", "§", "--verbose"]',
]
TEMPLATES = VARIABLES + STRUCTURES + COMMANDS


@pytest.mark.parametrize("template", TEMPLATES)
def test_secret_is_replaced_and_context_is_kept(template):
    source = random.Random(template)
    for _ in range(30):
        assert_redacted(template, generate_text(source, 12) + "4k")


@pytest.mark.parametrize("template", TEMPLATES)
def test_secret_is_replaced_at_any_json_escaping_depth(template):
    text, expected = template.replace("§", "Vt83hqz5Lw"), template.replace("§", REDACTED)
    for _ in range(4):
        text, expected = (
            json.dumps({"output": value, "code": 1}, ensure_ascii=False)
            for value in (text, expected)
        )
        assert redact(text) == expected


@pytest.mark.parametrize(
    "template",
    [
        *("SMTP_PASSWORD=§", "run with API_KEY=§ set", "password=§", "db:\n  password: §\nport: 1"),
        *("password = §", "login --password § -v", "ENV SMTP_PASSWORD §", "amqp://shop:§@mq/x"),
        *("Server=db;Password=§;Pooling=true", "<password>§</password>", "redis-cli -a § ping"),
    ],
)
def test_unquoted_secret_is_replaced_whole_with_any_character_inside(template):
    for character in string.punctuation + "éßяλ密🔑":
        for head in ("qw", "Vt83hqz5"):
            assert_redacted(template, f"{head}{character}Lw47dkp2")


def test_quoted_secret_is_replaced_whole_with_any_character_at_any_depth():
    for character in string.punctuation + " é密":
        secrets = (f"Vt83{character}hqz5Lw9", f"Vt83hqz5{character}", f"{character}Vt83hqz5")
        for secret in secrets:
            value, expected = {"password": secret, "n": "1"}, {"password": REDACTED, "n": "1"}
            for _ in range(4):
                value, expected = json.dumps(value), json.dumps(expected)
                assert redact(value) == expected


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("  MYSQL_PASSWORD: §\n", "orangewindmill"),
        ("db:\n  password: §\n  port: 1", "orange windmill lantern"),
        ("[client]\npassword = §", "orangewindmill"),
        ("password: §", "секретслово"),
        ('{"password": "§"}', "the orange windmill"),
        ("password: '§'", "it''s-mine"),
        ("password='§'", r"it\'s-mine"),
        ("SECRET_KEY=§", "v#2(k&abc=9x!)q@7;d,w."),
        ("Driver={x};Pwd={§};Uid=sa", "a;b c=1"),
        ("private_key: |\n  §\nport: 1", "first line\n\n  second line"),
        ("mysql://shop:§@db/x", "4711?Kq"),
        ("Cookie: §\nHost: a", "; ".join(f"c{index}=Vt83hqz5" for index in range(80))),
        ('{"password": "§", "n": 1}', "Vt83hqz5" * 2000),
        ('{"password": "§', "truncated"),
    ],
    ids=range(14),
)
def test_unusual_secret_is_replaced_whole(template, secret):
    assert_redacted(template, secret)


@pytest.mark.parametrize(
    "template",
    [
        *("POSTMARK_KEY=§", "weather_key: §", "SECRET_BILLING=§", "https://db.test/a?x=1&key=§"),
        *("https://§@git.test/a.git", "https://§:@git.test", "sent api_key § twice"),
    ],
)
def test_random_value_is_replaced_under_an_ambiguous_label(template):
    source = random.Random(template)
    for alphabet in (HEX, ALPHANUMERIC) * 20:
        assert_redacted(template, generate_text(source, 32, alphabet))


@pytest.mark.parametrize(
    ("prefix", "length", "alphabet"),
    [
        *((prefix, 64, HEX) for prefix in ("doo_v1_", "sntryu_", "lsv2_sk_", "e2b_", "jina_")),
        *((prefix, 32, HEX) for prefix in ("dapi", "fc-", "shpat_")),
        *((prefix, 40, HEX) for prefix in ("sbp_", "pul-")),
        *((prefix, 48, ALPHANUMERIC) for prefix in ("cfut_", "ntn_", "lin_api_", "csk-", "phx_")),
        *((prefix, 48, ALPHANUMERIC) for prefix in ("tvly-dev-", "vcp_", "nfp_", "dp.st.prd.")),
        *((prefix, 48, ALPHANUMERIC) for prefix in ("glsa_", "pscale_tkn_", "pcsk_", "napi_")),
        *((prefix, 64, ALPHANUMERIC + "_-") for prefix in ("hvb.", "nvapi-", "tskey-api-")),
        *((prefix, 64, ALPHANUMERIC + "_-") for prefix in ("dckr_pat_", "sb_secret_", "ATATT3")),
        *((prefix, 120, ALPHANUMERIC + "+/") for prefix in ("ABSK", "sntrys_", "ops_eyJ", "glc_")),
        ("SG." + "a1" * 11 + ".", 43, ALPHANUMERIC + "_-"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_service_token_is_replaced_without_a_label(prefix, length, alphabet):
    source = random.Random(prefix)
    for _ in range(30):
        assert_redacted("rejected §, retrying", prefix + generate_text(source, length, alphabet))


@pytest.mark.parametrize(
    "text",
    [
        "ls /var/lib/mysql -plah; tar -C /srv/mysql -pxf a.tar",
        '{"command": "curl x", "next": "date -u +%H:%M"}',
        "docker push ghcr.test/shop/auth:2.14.0-bookworm",
        "docker run shop-auth:9f3c2ab1d7e4",
        "GET https://auth:9443/realms/a1b2c3/token",
        '"express-basic-auth": "~1.2.0-rc.3", "generate-password": "1.7.1"',
        "oauth-token: 12.0.1-alpha.4",
        "hash_password: 1250ms, verify_token: 0.0042s",
        "secrets: 1200/3400",
        "auth: 403_Forbidden",
        "SHOP_AUTH=optional_mode",
        "output_token=98765432",
        "git switch sk-4711-retry-failed-payments",
        "--- PASS: TestLogin2FA (0.01s)\nPASS=1200 FAIL=0",
        "cache_key=9f3c2ab1d7e49f3c2ab1d7e49f3c2ab1",
        '{"key": "9f3c2ab1d7e49f3c2ab1d7e49f3c2ab1"}',
        "password_hash=9f3c2ab1d7e49f3c2ab1d7e49f3c2ab1",
        "    password: The password of the account.",
        "    password: SecretStr\n    password: hashedValue,\n    password = new_value",
        "password: too short",
        "login(password=form.pw2).then(done)",
        'fields = ["password", "username"]',
        'print("password: " + value + "!")',
        "| `password` | string | The password |",
        "<password>${env.DB_PASSWORD}</password>",
        "Run it with <password> as the first argument",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db2",
        "secrets:\n  - db_password_v2\n  - tls",
        "密码：不能为空",
        'echo "$PASSWORD" | sudo -S true',
        "mysql -p -h db; redis-cli -p 6379; zip -r a.zip b",
        *("auth:worker", "password-reset-2", "Password: rotation", "token refresher v2"),
    ],
)
def test_text_without_a_secret_is_unchanged(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "secrets: inherit",
        "password: minimum 8 characters",
        "docker login --password-stdin registry.test",
        "Password for user shop: \npsql: error",
    ],
)
def test_keyword_or_option_beside_a_secret_name_is_unchanged(text):
    assert redact(text) == text


def test_harmless_value_does_not_hide_a_label_inside_it():
    assert_redacted("token=load(password=§)", "hunter2")
    assert_redacted("auth:\n  basic:\n    password: §", "orangewindmill")
    assert_redacted("secrets:\n  db:\n    password: §", "orangewindmill")


def test_mixed_text_is_redacted_idempotently_with_its_line_count():
    source = random.Random(0)
    for _ in range(300):
        parts = [template[: source.randrange(80)] for template in source.sample(TEMPLATES, 5)]
        text = source.choice(["", " ", "\n"]).join(parts).replace("§", "Vt83hqz5Lw")
        redacted_text = redact(text, keep_lines=True)
        assert redacted_text.count("\n") == text.count("\n")
        assert redact(redacted_text, keep_lines=True) == redacted_text


def measure_cpu_seconds(text):
    start = time.process_time()
    redact(text)
    return time.process_time() - start


@pytest.mark.parametrize(
    "unit",
    [
        *('curl "', "curl '", "mysql ", "curl $(", "echo a|", "a://a:", "a:", "\\", "eyJ", "sk-"),
        *("token=", "password=a(", 'password="', "<password>", "secrets:[", "secrets:\n ", "key"),
    ],
)
def test_cpu_time_grows_linearly_on_repeated_input(unit):
    small_text, large_text = (
        unit * (size // len(unit)) + " -u a:b @tcp( password" for size in (2_000, 64_000)
    )
    small_seconds = min(measure_cpu_seconds(small_text) for _ in range(3))
    # The input is 32 times as long, so quadratic growth would be a factor of 1,024.
    assert measure_cpu_seconds(large_text) < 32 * 8 * max(small_seconds, 0.0001)


def test_commands_inside_quotes_cost_no_more_than_separate_commands():
    nested_text, separate_text = (unit * 8_000 + " -u a:b" for unit in ('curl "', "curl x\n"))
    separate_seconds = measure_cpu_seconds(separate_text)
    assert measure_cpu_seconds(nested_text) < 10 * separate_seconds


def test_package_imports_only_the_standard_library():
    # The parent packages are stubs, as in the hook, and `-S` hides every installed library.
    script = f"""
import sys, types
for name in ("mcpolly", "mcpolly.events"):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [{str(Path(redaction.__file__).parents[1])!r}]
from mcpolly.events.redaction import redact_json
print(redact_json({{"password": "a"}}))
"""
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", script], text=True)
    assert output == "{'password': '[REDACTED]'}\n"


def test_dotted_words_with_digits_are_a_password_unless_they_name_an_attribute():
    assert redact("password: my.dog.Rex9") == f"password: {REDACTED}"
    assert redact("password = form.password1") == "password = form.password1"
