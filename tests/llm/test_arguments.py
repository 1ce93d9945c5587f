import pytest
from typer.main import get_command

from memdose.cli.main import app
from memdose.cli.options import model_settings
from memdose_distill.llm.errors import ProviderDown
from memdose_dosing.errors import InputError
from tests.support.model_server import Scripted
from tests.support.teaching import say, scripted


def test_a_value_is_json_or_else_text_and_the_order_is_no_part_of_the_key():
    pairs = ["effort=high", "top_p = 0.9", 'thinking={"type": "a=b"}', "think=False", "x=NaN"]
    args = model_settings("m", model_args=pairs).args
    assert list(args.values()) == ["high", 0.9, {"type": "a=b"}, False, "NaN"]
    reordered = model_settings("m", model_args=pairs[::-1])
    assert (reordered.key_parts, model_settings("m", reply_tokens=5).key_parts) == ((args,), ())


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ("high", "KEY=VALUE"),
        ("effort=", "KEY=VALUE"),
        ("thinking={type: enabled}", "not valid JSON"),
        ("max_tokens=9", "--reply-tokens"),
        ("stream=true", "sets that itself"),
        ("api_key=hunter2", "no secret"),
        ('extra_headers={"Authorization": "Bearer hunter2"}', "no secret"),
    ],
)
def test_an_argument_that_cannot_work_is_refused(pair, words):
    with pytest.raises(InputError, match=words) as failure:
        model_settings("m", model_args=[pair])
    assert "hunter2" not in str(failure.value)


def test_the_users_own_argument_is_never_dropped():
    refusal = Scripted("Unsupported parameter: 'temperature'", status=400)
    with scripted(lambda _: refusal, args={"temperature": 0.3}) as (llm, server):  # noqa: SIM117
        with pytest.raises(ProviderDown, match="--model-arg"):
            say(llm)
    assert {request["temperature"] for request in server.requests} == {0.3}


def test_the_longest_reply_that_a_server_names_is_asked_for_from_then_on():
    refusal = Scripted("Invalid max_tokens value, the valid range is [1, 8192]", status=400)
    with scripted(lambda r: refusal if r["max_tokens"] > 8192 else "ok") as (llm, server):
        assert [say(llm).text for _ in range(2)] == ["ok", "ok"]
    assert [request["max_tokens"] for request in server.requests] == [16_010, 8192, 8192]


def test_every_command_that_reaches_a_model_takes_both_flags():
    def flags(command):
        yield {name for option in command.params for name in option.opts}
        for child in getattr(command, "commands", {}).values():
            yield from flags(child)

    reaching = [own for own in flags(get_command(app)) if "--api-base" in own]
    assert len(reaching) >= 6
    assert all({"--model-arg", "--reply-tokens"} <= own for own in reaching)
