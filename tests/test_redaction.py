import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.redaction import redact, redact_all, secrets_in, without

SPELLINGS = [
    "--api-token={}",
    "--password {}",
    "-passwd {}",
    "--apiKey {}",
    "--key {}",
    "DB_PASSWORD={}",
    "PGPASSWORD={}",
    "mpiexec -x WANDB_API_KEY={} -n 2",
    "env AWS_SECRET_ACCESS_KEY={} ./train",
    "COMET_KEY={}",
    "logger.wandb.token={}",
    "--db postgres://u:{}@db/x",
    "'https://store/set.h5?v=2&X-Amz-Signature={}&part=1'",
    "'https://store/set.h5?sig={}'",
    "curl -H 'Authorization: Bearer {}'",
    "curl -H 'X-Api-Key: {}'",
    "curl -u me:{} host",
    """--config '{{"n": 3, "token": "{}"}}'""",
]


@given(st.sampled_from(SPELLINGS), st.from_regex(r"Z9[A-Za-z0-9_]{0,30}", fullmatch=True))
def test_a_secret_is_hidden_in_a_line_and_among_words(spelling, secret):
    line = spelling.format(secret)
    words = shlex.split(line)
    assert secret not in redact(line) + str(redact_all(words))
    assert redact(redact(line)) == redact(line)
    assert any(secret in found for found in secrets_in(words))


@pytest.mark.parametrize(
    "line",
    [
        "./lmp -in in.melt -var n=20 --max-tokens 512 --tokenizer bpe --sort-key size",
        "--passes 3 --bypass 1 --monkey 2 --keys 1000000 --use-token --verbose",
        "python -u solver.py https://example.org:8080/mesh ssh://git@host/code",
        "export API_TOKEN=$MY_TOKEN; ./train --token {token}",
        "Rank 1 ended with exit status 1: KeyError: 'mesh'",
    ],
)
def test_ordinary_arguments_stay(line):
    assert redact(line) == line
    assert redact_all(line.split()) == line.split()


def test_values_with_spaces_and_in_tables():
    assert redact("--password 'two words' -n 2") == "--password '***' -n 2"
    plan = {"command": ["a", "--secret", "two words"], "set": {"token": ["x"], "n": [1]}}
    assert redact_all(plan) == {
        "command": ["a", "--secret", "***"],
        "set": {"token": "***", "n": [1]},
    }


def test_an_echoed_secret_is_hidden_but_not_inside_other_words():
    assert without(b"got s3, class3 s30 's3'.", {"s3"}) == b"got ***, class3 s30 '***'."
