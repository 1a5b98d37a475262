import pytest

from pith.masking import mask

# Put together here, so that no scanner takes this file for a leak.
BODY = "a1B2c3D4" * 5
PEM_LINE = "MIIEvQIBADANBg" + BODY
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize(
    "secret",
    [
        *(f"sk-{kind}{BODY}" for kind in ("", "ant-api03-", "proj-")),
        *(f"{kind}_{BODY}" for kind in ("sk_live", "gsk", "ghp", "github_pat", "npm", "hf")),
        *(prefix + BODY for prefix in ("glpat-", "xoxb-", "AIza", "ya29.")),
        "AKIA" + "A1B2" * 4,
        f"eyJ{BODY}.eyJ{BODY}.{BODY}",
        f"{BEGIN}\n{PEM_LINE}\n{PEM_LINE}\nab==\n{END}",
        f"{BEGIN}\\n{PEM_LINE}\\n{END}",
        f"{BEGIN}\n 2\t{PEM_LINE}\n 3\t{END}",
        f"{BEGIN}\n{PEM_LINE}\n{PEM_LINE}",
    ],
)
def test_a_key_is_masked_whole_and_the_text_around_it_stays(secret):
    assert mask(f"키는 ({secret}), 끝") == "키는 ([masked]), 끝"


@pytest.mark.parametrize(
    "template",
    [
        "curl -H 'Authorization: Bearer {}' example.org",
        "Authorization: Basic {}",
        "postgres://admin:{}@db.example.org/app",
        "https://hooks.slack.com/services/{}",
        "export AWS_SECRET_ACCESS_KEY={}",
        'DEPLOY_TOKEN="{}"',
        "PGPASSWORD={} psql",
        '{{"api_key": "{}"}}',
    ],
)
def test_a_value_is_masked_where_its_place_says_that_it_is_a_secret(template):
    assert mask(template.format(BODY)) == template.format("[masked]")


@pytest.mark.parametrize(
    "text",
    [
        "the task-runner-configuration-for-v2 and risk-assessment-2026-final.md",
        "pip install sk-learn-compatible-estimators",
        "Use a Bearer token, or bearer authentication, in the header",
        "Authorization: Bearer ${TOKEN}",
        "API_KEY = process.env.SERVICE_V2_API_KEY",
        "MAX_TOKEN=100000 hf_hub_download npm_config_registry",
        "http://localhost:8080/users/@me and ssh://git@example.org/repo",
        "postgres://user:${PASSWORD}@host",
        f"A key starts with {BEGIN} and ends with {END}.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "unit", ["sk-", "eyJ", "eyJaaaaaaaa.", "://a:", "TOKEN=", BEGIN, "Bearer "]
)
def test_a_long_run_of_near_misses_does_not_hide_the_key_after_it(unit):
    assert mask(f"{unit * 20_000} ! ghp_{BODY}").endswith(" ! [masked]")
