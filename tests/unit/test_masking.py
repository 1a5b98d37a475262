"""Every credential here is made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pith.errors import SummaryError
from pith.masking import MASK, mask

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


# In each line, § stands for the credential. These places leave no doubt, so a word is masked too.
SURE_PLACES = r"""
password: §
  db_password: §  # the local one
password: '§'
POSTGRES_PASSWORD: §
- MYSQL_ROOT_PASSWORD=§
- name: DB_PASSWORD\n  value: §
PASSWORD = "§"
api_key = '§'
password = §
spring.datasource.password=§
aws_secret_access_key = §
export AWS_SECRET_ACCESS_KEY=§
DEPLOY_TOKEN="§"
DB_PASS=§
PGPASSWORD=§ psql
SECRET_KEY_BASE=§
//registry.example.org/:_authToken=§
{"access_token": "§", "expires_in": 3600}
{"clientSecret":"§"}
{\"refresh_token\": \"§\"}
{\\\"password\\\":\\\"§\\\"}
{"command": "cd app\nAPI_KEY=§\nmake"}
{'passphrase': '§'}
{"name": "DB_PASSWORD", "value": "§"}
const apiKey = "§";
const password: string = '§';
password := "§"
'password' => '§',
SECRET_KEY = b"§"
os.environ["OPENAI_API_KEY"] = "§"
connect(user="app", password="§")
client_secret=§
grant_type=refresh&client_secret=§&scope=all
https://example.org/v1?api_key=§&page=2
X-API-Key: §
curl -H "x-api-key: §" example.org
PRIVATE-TOKEN: §
Ocp-Apim-Subscription-Key: §
curl -H 'Authorization: Bearer §' example.org
Authorization: Basic §
{"Authorization": "token §"}
curl -u a:§
curl -sS -X POST --user 'admin:§' example.org
app --password §
app --password=§ --verbose
app --api-key § --verbose
app --token "§"
mysql -u root -p§ shop
mysqldump -p'§' shop
sshpass -p § ssh example.org
docker login -u me -p § example.org
redis-cli -h example.org -a § ping
twine -p §
python -m twine upload -u me -p § dist/*
mongosh --host db -u me -p '§'
sqlcmd -S db -U sa -P §
ldapsearch -x -D cn=admin -w §
unzip -P § a.zip
7z x -p§ a.7z
sshpass -p § ssh -p 22 example.org
smbclient //host/share -U me%§
http -a me:§ example.org
openssl rsa -in a.pem -passin pass:§
keytool -list -storepass §
htpasswd -bc .htpasswd me §
get(url, auth=("admin", "§"))
session.auth = ('admin', '§')
get(url, auth=HTTPBasicAuth(\"admin\", \"§\"))
smtp.login(user, "§")
new NetworkCredential("me", "§");
db.example.org:5432:shop:app:§
db.example.com:25060:shop:app:§
*:*:*:postgres:§
echo "localhost:5432:*:app:§" > ~/.pgpass
machine example.org login me password §
https://example.org/a?sv=2024&sig=§&sp=r
Open https://example.org/a?Signature=§.
https://example.org/a?a=1&amp;X-Amz-Signature=§
[file](https://example.org/a?X-Goog-Signature=§)
The client secret: §
postgres://admin:§@db.example.org/app
redis://:§@localhost:6379
Server=db;User Id=sa;Password=§;Encrypt=true
Driver=x;Uid=sa;Pwd=§;
AccountName=a;AccountKey=§;EndpointSuffix=example.org
host=db user=app password=§ dbname=shop
<password>§</password>
<add key="ApiKey" value="§"/>
<user name="a" password="§"/>
CREATE USER a IDENTIFIED BY '§';
ALTER ROLE a WITH PASSWORD '§';
**Password:** §
API key: §
Incorrect API key provided: §.
""".strip().splitlines()
# Code or prose could stand in these places too, so the value needs letters and digits.
LIKELY_PLACES = """
token: §
{"auth": "§"}
auth: { user: "a", pass: "§" }
My password is §, so log in with that.
Use password: § and then open the dashboard.
Set the API key to `§` first.
Here is the token: §
user: me pass: §
The admin pass: §
DB_PASSWORD_SECRET=§
ENV DB_PASSWORD §
requirepass §
define('DB_PASSWORD', '§');
Refused Bearer §.
""".strip().splitlines()
RANDOM_PLACES = """
STRIPE_KEY=§
https://example.org/maps?key=§&zoom=2
Cookie: lang=en; session=§
https://hooks.slack.com/services/§
Use the token § for now.
existingSecret: §
All tests pass: §
--color-token: §
""".strip().splitlines()
CREDENTIALS = [
    *((place, value) for place in SURE_PLACES for value in ("swordfish", "hunter2", BODY)),
    *((place, value) for place in LIKELY_PLACES for value in ("hunter2", BODY)),
    *((place, BODY) for place in RANDOM_PLACES),
    *(
        (place, value)
        for place in ("password: §", "PASSWORD=§", '"secret": "§"', "curl -u a:§", "db://a:§@host")
        for value in ("x", "123456", "p@ssw0rd!", "Tr0ub4dor&3", "s3cr3t#9$x", "пароль", "a-b-c")
    ),
    ('password = "§"', "correct horse battery staple"),
    ('{"password": "§"}', r"it\"s-9"),
    ("me:§", f"$apr1$salt${BODY}"),
    ("db:5432:shop:app:§", r"a\:b"),
    ("JWT_SECRET=§", "my-dev-secret"),
    ("api_key: §", BODY * 200),
    ("The key § was refused.", "sk-short1"),
]
ORDINARY = r"""
git switch sk-1234-fix-login
sk-1234-fix-login-redirect-for-oauth2-users and sk-2041-Add-Dark-Mode-Toggle
the task-runner-configuration-for-v2 and risk-assessment-2026-final.md
pip install sk-learn-compatible-estimators
localhost:3000?email=a@b.c
http://localhost:3000?email=a@b.c
http://localhost:8080/users/@me and ssh://git@example.org/repo
postgres://user:${PASSWORD}@host
PASSWORD=get_password()
PASSWORD = os.environ["DB_PASSWORD"]
PASSWORD=$(cat /run/secrets/db)
PASSWORD=$DB_PASSWORD
PASSWORD=
password = ""
API_KEY = process.env.SERVICE_V2_API_KEY
API_KEY=<your key>
API_KEY=your-api-key
export API_KEY=sk-ant-...
"apiKey": "OPENAI_API_KEY"
secret: ${{ secrets.X }}
password: "{{ vault_password }}"
password: !secret db
secrets: inherit
id-token: write
password: str
password: Optional[str] = None
def login(user: str, password: str, token: bytes) -> None:
apiKey?: string;
privateKey: Uint8Array,
accessToken: AccessToken
password: z.string().min(8),
self.password = password
password = new_password
password = b64decode(stored)
connect(user=user, password=secret)
const apiKey = await getApiKey(model);
{ apiKey: key, model }
if password == "":
type={hidden ? "password" : "text"}
getpass("Password: ")
print("password: " + password + "!")
f"password={password}"
"password": "Password must have 8 characters."
ACCESS_TOKEN = "access_token"
token = next(tokens)
token = "identifier"
EOS_TOKEN = "<|endoftext|>"
max_tokens: 4096
MAX_TOKEN=100000 hf_hub_download npm_config_registry
password_min_length: 12
token_url: https://example.org/oauth2/token
private_key: ~/.ssh/id_ed25519
PWD=/home/me/app2
sorted(items, key=value)
key=value
key: "ctrl+f12"
cache_key = "a1b2c3d4e5f6a7b8c9d0"
pass: 12, fail: 0
bypass: level2-cache
the password: it is checked twice
The password is sha256-hashed, and the API key is base64 encoded.
Invalid API key: expired
Here is the secret: keep functions small.
Use a Bearer token, or bearer authentication, or Bearer token-based login.
Authorization: Bearer ${TOKEN}
Authorization: Bearer <token>
Pass the --password flag, or --api-key <key>.
--token TOKEN  the token to use
docker login --password-stdin
docker run -u 1000:1000 -p 8080:80 app
mysql -u root -p shop
mkdir -p secret/keys && git push -u origin a:b
curl -u "$USER:$PASSWORD" example.org
<password>${env.PASSWORD}</password>
Token: "#d8dee9"
"passwd:name"
adds an Authorization: Bearer header
device authorization, token exchange and refresh
credential: X509Credential | undefined
user_pass = "%s:%s" % pair
imagePullSecret: regcred
imagePullSecrets: [regcred]
existingSecret: postgres-auth
existingSecretPasswordKey: pg16-password
tlsSecret: "example-org-2024"
secretName: db-v2
secretKeyRef: {name: db-v2, key: password}
image_pull_secret = "regcred"
helm install --set auth.existingSecret=pg16 db
nginx.ingress.kubernetes.io/auth-secret: basic-auth
All tests pass: test_v2_export
Checks pass: python312
--- PASS: TestV2Export (0.00s)
Unexpected token: h1Element
The lexer emits a token: utf8_string
Here is the secret: caching.
--color-token: #ff00aa
--heading-token: Inter;
ACCENT_TOKEN="#ff00aa"
designToken: "heading2"
token: 1.25rem
file.py:12:3:name:text
file.py:5432:3:name:text
file.py:1234:else:name:text
2027-01-02T17:13:13:123:abc
2001:5432:abcd:ef01:a:b:c:d and fe80:5432:ab:cd::1 and aa:12:bb:cc:dd:ee
sig=inspect.signature(f)
check(a, sig=sig, signature=other)
https://example.org/a?sig={signature}
auth=(user, password)
requireAuth("admin", "editor")
def login(user, password):
docker run --name mongo -p 27017:27017 mongo
docker exec mongo mkdir -p data
pip install twine && pytest -p xdist
twine upload -p $PYPI_TOKEN
unzip -p a.zip readme
commit 3f786850e387550fdab836ed7e6dc881de23001b
""".strip().splitlines()


def test_a_value_is_masked_where_its_place_says_that_it_is_a_credential():
    for place, value in CREDENTIALS:
        for lines in ("{}", "İ first line\n{}\nlast line"):
            text = lines.format(place)
            assert mask(text.replace("§", value)) == text.replace("§", MASK)


@pytest.mark.parametrize("text", [*ORDINARY, f"A key starts with {BEGIN} and ends with {END}."])
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


FRAGMENTS = [*SURE_PLACES, *LIKELY_PLACES, *ORDINARY, *"\"'\\ \n=:@&,;", "token", f"ghp_{BODY}"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=6), st.sampled_from(FRAGMENTS) | st.text())
def test_masking_again_changes_nothing(fragments, value):
    masked = mask("".join(fragments).replace("§", value))
    assert mask(masked) == masked


def test_a_long_key_does_not_hide_the_password_after_it():
    assert mask(f"curl -d ghp_{BODY * 9} -u a:hunter2") == "curl -d [masked] -u a:[masked]"


@pytest.mark.parametrize(
    "unit",
    [
        *("sk-", "eyJ", "eyJaaaaaaaa.", "://a:", "TOKEN=", 'key="', BEGIN, "Bearer ", "curl -u "),
        *("twine -p ", "auth=(", "a:5432:", "?sig=.", "htpasswd -b", "a pass: "),
    ],
)
@pytest.mark.parametrize("count", [2000, pytest.param(20_000, marks=pytest.mark.release)])
def test_a_long_run_of_near_misses_does_not_hide_the_key_after_it(unit, count):
    assert mask(f"{unit * count} ! ghp_{BODY}").endswith(" ! [masked]")


def test_the_error_of_a_summarizer_is_masked_wherever_it_is_shown():
    assert str(SummaryError("401 for X-API-Key: hunter2")) == "401 for X-API-Key: [masked]"
